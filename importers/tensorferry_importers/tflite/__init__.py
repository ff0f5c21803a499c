"""A .tflite file as `tfl.*` ops."""

from tensorferry_importers.tflite.model import read_tflite

__all__ = ["read_tflite"]
