"""Lowerings of TensorFlow ops."""
