"""What every writer of a model format starts from: a tidy graph, and the layers in it.

`prepared(function)` gives the graph. `steps(region, accepts)` lists a region of it in order, with
a record in place of each run of ops that is a layer which the writer accepts.
"""

from lamina.formats.patterns.matching import steps
from lamina.formats.patterns.preparing import prepared
from lamina.formats.patterns.records import (
    AveragePool,
    BatchNormalization,
    Clip,
    Convolution,
    Dense,
    Gelu,
    LayerNormalization,
    LeakyRelu,
    LogSoftmax,
    Pad,
    Pattern,
    ReduceMean,
    Relu,
    Softmax,
)

__all__ = [
    "AveragePool",
    "BatchNormalization",
    "Clip",
    "Convolution",
    "Dense",
    "Gelu",
    "LayerNormalization",
    "LeakyRelu",
    "LogSoftmax",
    "Pad",
    "Pattern",
    "ReduceMean",
    "Relu",
    "Softmax",
    "prepared",
    "steps",
]
