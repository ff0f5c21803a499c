"""Convert TensorFlow models, and check the result by running both versions."""
