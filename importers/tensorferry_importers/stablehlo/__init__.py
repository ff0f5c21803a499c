"""StableHLO, the ops that JAX exports. They stand inside a TensorFlow graph or a .tflite file."""
