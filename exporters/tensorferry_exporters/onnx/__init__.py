"""ONNX: the legalizer and the writer."""
