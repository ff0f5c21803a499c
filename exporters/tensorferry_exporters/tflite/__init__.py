"""LiteRT's .tflite files as a target: the legalizer from core ops to `tfl.*` ops, and the writer of those."""
