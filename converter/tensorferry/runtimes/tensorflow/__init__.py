"""TensorFlow as a runtime. What may run is decided on the protos alone."""
