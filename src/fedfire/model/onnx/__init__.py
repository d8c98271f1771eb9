"""Building, checking and running ONNX graphs."""
