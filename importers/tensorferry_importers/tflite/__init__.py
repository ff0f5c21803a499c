"""A .tflite file: its reader, the lowerings of `tfl.*` ops, and LiteRT's quantized arithmetic."""
