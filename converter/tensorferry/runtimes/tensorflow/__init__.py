"""TensorFlow as a runtime. Only `programs` imports it: what may run is decided on the protos alone."""
