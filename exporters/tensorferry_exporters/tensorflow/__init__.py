"""From core ops to standard TensorFlow ops: how a .tflite model becomes a graph again."""
