"""Passes that rewrite a TensorFlow graph and leave it a TensorFlow graph."""
