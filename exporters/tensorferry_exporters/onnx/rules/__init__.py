"""The rules that write core ops as ONNX nodes, by family."""
