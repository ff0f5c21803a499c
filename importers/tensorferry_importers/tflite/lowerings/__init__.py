"""Lowerings of .tflite ops."""
