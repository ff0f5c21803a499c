"""Lowering the quantized ops of a .tflite model: as LiteRT's integer arithmetic, or simulated in floats."""
