"""Quantized tensors: the pass behind --integer-io, and the table that plugins add kernels to."""
