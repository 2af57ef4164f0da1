"""How much a file may ask of the reader, and the errors to which it adds the file's name."""

from lamina.errors import LaminaError

LARGEST_FILE = 2**31 - 1
"""In bytes. It is protobuf's own limit; larger weights go in external data."""
DEEPEST_NESTING = 32
"""Of subgraphs and function calls together."""
MOST_NODES = 200_000
"""With functions expanded and loops unrolled."""
MOST_OPS = 1_000_000
"""In the IR, to which one node can add many."""
MOST_UNROLLED_TRIPS = 10_000
MOST_TRIPS = 1_000_000
"""Of a loop that has no way to end sooner."""
MOST_AXES = 32
LONGEST_LIST = 2**16
"""Of a sequence, and of a list of lengths or axes."""

SPARE_BYTES = 2**28
"""What any model may use, however small. The three ratios below add to it."""
DECODED_PER_FILE_BYTE = 8
"""For the weights together. A one-byte varint decodes to an int64."""
FOLDED_PER_GIVEN_BYTE = 256
"""For all that is computed to find shapes, against the weights and inputs."""
TENSOR_PER_GIVEN_BYTE = 4096
"""For one tensor, against the weights and inputs."""
LARGEST_TENSOR = 2**34


class ModelError(LaminaError):
    """The model breaks a rule of its format, or needs what Lamina lacks."""


class LimitError(LaminaError):
    """The model passes a limit, so no other way to build it is tried."""


def mebibytes(count: int) -> str:
    """A byte count for a message."""
    return f"{count >> 20:,} MiB"
