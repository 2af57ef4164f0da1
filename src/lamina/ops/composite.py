"""Operations that take functions, under MindSpore's module path."""

from lamina.ops._gradient import GradOperation

__all__ = ["GradOperation"]
