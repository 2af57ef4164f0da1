"""The `.lamina` bundle: a zip archive of MLIR text, safetensors weights and their checksums."""
