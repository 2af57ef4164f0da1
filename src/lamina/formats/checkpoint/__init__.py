"""Checkpoints: named tensors in MindSpore's `.ckpt` format, or in safetensors."""

from lamina.formats.checkpoint.matching import load_param_into_net
from lamina.formats.checkpoint.saving import load_checkpoint, save_checkpoint

__all__ = ["load_checkpoint", "load_param_into_net", "save_checkpoint"]
