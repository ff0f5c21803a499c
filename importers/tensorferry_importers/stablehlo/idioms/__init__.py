"""Patterns that bring what JAX writes into the forms that TensorFlow's models have, which later passes know."""
