"""From core ops to ONNX. The rules stand in one file per family, and `legalize` runs them."""
