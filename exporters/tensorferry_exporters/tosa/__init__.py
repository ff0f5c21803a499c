"""From core ops to TOSA 1.0."""
