"""LiteRT's reference kernels for quantized tensors, in plain integer core ops."""
