"""What the readers of ONNX, MindIR and AIR share."""
