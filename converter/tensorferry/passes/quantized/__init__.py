"""What plugins use to add arithmetic on quantized tensors."""
