"""The arrays in a bundle's safetensors member, as views of its bytes.

The library reads from memory only by copying, which doubles the memory and the time of a load.
"""

import json
from pathlib import Path

import numpy as np

from lamina.compiler.stored import vouch_for
from lamina.formats.bundle import archive
from lamina.ir import Array, dtypes

_DTYPES = {"BOOL": dtypes.BOOL, "BF16": dtypes.BFLOAT16, "C64": dtypes.COMPLEX64} | {
    f"{dtype.kind.upper()}{dtype.itemsize * 8}": dtype
    for dtype in dtypes.ALL
    if dtype.kind in "iuf" and dtype != dtypes.BFLOAT16
}
_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # The library's own limit.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def weights_of(path: Path, member: archive.Member) -> dict[str, Array]:
    """The arrays by name. They are read-only, so the member's checksum stands for them."""
    try:
        weights = _views(member.contents)
    except _MALFORMED as error:
        raise archive.damaged(path, f"{archive.WEIGHTS} cannot be read: {error!r:.200}") from None
    for name, array in weights.items():
        if array.dtype == dtypes.BOOL and array.view(np.uint8).max(initial=0) > 1:
            raise archive.damaged(path, f"the bool weight {name!r} holds more than 0 and 1")
        array.flags.writeable = False
        vouch_for(array, f"{member.sha256} {name!a}")
    return weights


def _views(contents: Array) -> dict[str, Array]:
    """The format is the length of a JSON header, that header, and the arrays without gaps."""
    length = int.from_bytes(contents[:_LENGTH_BYTES].tobytes(), "little")
    if length > min(contents.size - _LENGTH_BYTES, _LONGEST_HEADER):
        raise ValueError(f"its header is said to have {length} bytes")
    header = json.loads(contents[_LENGTH_BYTES:][:length].tobytes())
    header.pop("__metadata__", None)
    data, end, views = contents[_LENGTH_BYTES + length :], 0, {}
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, stop = entry["data_offsets"]
        if not end == start <= stop <= data.size:
            raise ValueError(f"{name} is said to lie from byte {start} to {stop} of {data.size}")
        view = data[start:stop].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        views[name], end = np.require(view, requirements="A"), stop
    return views
