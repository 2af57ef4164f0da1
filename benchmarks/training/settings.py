"""What the three engines' training steps have in common."""

import numpy

RATE = 1e-3
"""Of Adam."""
TRANSFORMER_DECAYS = (0.9, 0.99)
RESNET_RATE, RESNET_MOMENTUM = 0.01, 0.9
RESNET_BLOCKS = [(16, 16), (16, 32), (32, 64)]
"""The channels into and out of each. A block that adds channels halves the image."""
AHEAD = 5
"""The frames that the ConvLSTM predicts, as in its example."""


def score_bias(length, heads=3):
    """What the demo's transformer adds to its attention scores, as (1, heads, length, length)."""
    distance = numpy.arange(length)[:, None] - numpy.arange(length)
    slopes = 0.25 ** numpy.arange(heads)[None, :, None, None]
    return numpy.where(distance >= 0, -slopes * distance, -numpy.inf).astype(numpy.float32)
