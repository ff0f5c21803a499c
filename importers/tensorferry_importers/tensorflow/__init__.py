"""TensorFlow's formats: their readers, and the lowerings of `tf.*` ops."""
