"""Keeps whole programs in the disk cache, so that a later process runs no pass.

The key covers the graph with the contents of its constants, the machine, the settings and the
compiler's source. An entry refers to the graph's own arrays, callables and lines by position. Only
the constants that the passes made, such as packed weights, are stored: large ones under their own
checksums, so that programs share them.
"""

import hashlib
import json
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lamina import settings
from lamina.compiler import cache
from lamina.compiler.compiled import Compiled
from lamina.compiler.encoding import Decoder, Encoder, NotEncodableError, Tables, alone
from lamina.compiler.target import Image, StoringTarget, Target
from lamina.ir import Array, Function, TensorType

# A smaller constant is kept inside its program's entry: opening a file costs more than reading it.
_SHARED_FROM_BYTES = 64 * 2**10
_vouched: dict[int, str] = {}


def vouch_for(array: Array, digest: str) -> None:
    """Spare hashing an array that will never change, and whose contents `digest` determines."""
    _vouched[id(array)] = digest
    weakref.finalize(array, _vouched.pop, id(array), None)


def compile_cached(graph: Function, target: Target) -> Compiled:
    """Load the function's program from the cache, or compile it and put it there."""
    encoder, key = Encoder(), None
    if isinstance(target, StoringTarget) and cache.is_usable():
        with suppress(NotEncodableError):
            key = _key(graph, target, encoder)
    # The stages between hold copies of the weights, so they are made again for whoever looks.
    make_stages = partial(_run_passes, graph, target)
    if key is None or not isinstance(target, StoringTarget):
        return Compiled(make_stages, target.build(make_stages()["planned"]))
    image = _read(key, encoder.tables)
    if image is None:
        with target.preparing(graph):
            image = target.generate(make_stages()["planned"])
        with suppress(NotEncodableError):
            _write(key, image, encoder)
    return Compiled(make_stages, target.load(image))


def _run_passes(graph: Function, target: Target) -> dict[str, Function]:
    from lamina.compiler.pipeline import run_passes

    return run_passes(graph, target)


def _key(graph: Function, target: StoringTarget, encoder: Encoder) -> str:
    encoding = json.dumps(encoder.encode(graph), separators=(",", ":"), check_circular=False)
    arrays = [
        f"{array.dtype.str}{array.dtype.num}{array.shape}{array.strides}{_digest(array)}"
        for array in encoder.tables.arrays
    ]
    environment = (cache.source_digest(), np.__version__, repr(settings.for_compiler()))
    return cache.key_for("program", *environment, target.identity(), encoding, *arrays)


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _digest(array: Array) -> str:
    return _vouched.get(id(array)) or hashlib.sha256(_bytes_of(array).data).hexdigest()


def _write(key: str, image: Image, encoder: Encoder) -> None:
    tables = encoder.tables
    own, counts = list(tables.arrays), (len(tables.callables), len(tables.locations))
    # A new decoder knows no function, so none of the graph's may be referred to.
    encoder.forget_functions()
    parts = encoder.encode([image.facts, [alone(op) for op in image.host_ops]])
    constants = [encoder.array(array) for array in image.constants]
    if counts != (len(tables.callables), len(tables.locations)):
        raise NotEncodableError("a pass has made a callable or a location")
    made = tables.arrays[len(own) :]
    starts = [(array.ctypes.data, array.nbytes * array.flags.c_contiguous) for array in own]
    places = [_place_among(array, starts) for array in made]
    new_bytes = sum(array.nbytes for array, place in zip(made, places, strict=True) if not place)
    if new_bytes > cache.SIZE_LIMIT:
        return
    pieces, arrays = list(image.binaries), []
    for array, place in zip(made, places, strict=True):
        if place is None and array.nbytes >= _SHARED_FROM_BYTES:
            place = ["shared", cache.put_block(_bytes_of(array))]
        elif place is None:
            place = ["piece", len(pieces)]
            pieces.append(array.tobytes())
        arrays.append([encoder.encode(TensorType(array.shape, array.dtype)), *place])
    header = [parts, constants, arrays, len(image.binaries), [*map(len, pieces)]]
    cache.put(key, b"".join([json.dumps(header).encode(), b"\n", *pieces]))


def _place_among(array: Array, starts: Sequence[tuple[int, int]]) -> list[Any] | None:
    """Where in one of the graph's arrays it lies, if it is only a view of that."""
    if array.base is None or not array.flags.c_contiguous or not array.size:
        return None
    address = array.ctypes.data
    for at, (start, nbytes) in enumerate(starts):
        if start <= address and address + array.nbytes <= start + nbytes:
            return ["view", at, address - start]
    return None


def _read(key: str, tables: Tables) -> Image | None:
    entry = cache.get(key)
    if entry is None:
        return None
    header, _, rest = entry.partition(b"\n")
    parts, constants, arrays, binary_count, sizes = json.loads(header)
    pieces = list(_cut(rest, sizes))
    decoder = Decoder(tables := replace(tables, arrays=list(tables.arrays)))
    for encoded_type, kind, source, *offset in arrays:
        type, contents = decoder.decode(encoded_type), None
        if kind == "view":
            contents = _bytes_of(tables.arrays[source])[offset[0] :][: type.nbytes]
        elif kind == "shared":
            contents = cache.get_block(source, type.nbytes)
        else:
            contents = cache.aligned_bytes(type.nbytes)
            contents[:] = np.frombuffer(pieces[source], np.uint8)
        if contents is None:
            return None
        tables.arrays.append(contents.view(type.dtype).reshape(type.shape))
    facts, regions = decoder.decode(parts)
    host_ops = [region.ops[0] for region in regions]
    return Image(facts, pieces[:binary_count], [tables.arrays[at] for at in constants], host_ops)


def _cut(content: bytes, sizes: Sequence[int]) -> Iterator[bytes]:
    start = 0
    for size in sizes:
        yield content[start : start + size]
        start += size
