"""Run under real MindSpore: for each NAME.mindir here, turns NAME.npz into NAME.out.npz."""

from pathlib import Path

import mindspore as ms
import numpy as np


def tensor(array):
    """An archive gives bfloat16 back as plain bytes."""
    if array.dtype.kind != "V":
        return ms.Tensor(array)
    bits = np.array(array.view(np.uint16), np.uint32)
    bits <<= np.uint32(16)
    return ms.Tensor(bits.view(np.float32), ms.bfloat16)


ms.set_context(mode=ms.GRAPH_MODE)
for path in sorted(Path().glob("*.mindir")):
    inputs = [tensor(each) for each in np.load(path.with_suffix(".npz")).values()]
    try:
        results = ms.nn.GraphCell(ms.load(str(path)))(*inputs)
        results = results if isinstance(results, tuple) else [results]
        wide = [x.astype(ms.float32) if x.dtype == ms.bfloat16 else x for x in results]
        np.savez(path.with_suffix(".out.npz"), *(each.asnumpy() for each in wide))
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        print(path.stem, " ".join(str(error).replace("--", "").split())[:300], flush=True)
