"""Writes `lamina/compat/real_names.py`: the classes and functions that real MindSpore has.

.venv-mindspore/bin/python tools/list_mindspore_names.py src/lamina/compat/real_names.py
"""

import pkgutil
import sys
import textwrap
from pathlib import Path

# The namespaces of `lamina.compat.paths`, and the modules of MindSpore that each stands for.
MODULES = {
    "mindspore": "mindspore mindspore.common",
    "Tensor": "mindspore:Tensor",
    "amp": "mindspore.amp",
    "communication": "mindspore.communication mindspore.communication.management",
    "dataset": "mindspore.dataset",
    "initializer": "mindspore.common.initializer",
    "nn": "mindspore.nn",
    "ops": "mindspore.ops",
    "parallel": "mindspore.parallel",
    "train": "mindspore.train mindspore.train.callback mindspore.train.serialization",
    "transforms": "mindspore.dataset.transforms",
    "vision": "mindspore.dataset.vision",
}


def public_names(path):
    holder = pkgutil.resolve_name(path)
    return {name for name in dir(holder) if name[0] != "_" and callable(getattr(holder, name))}


def main(destination):
    lines = [
        '"""The classes and functions of MindSpore 2.10, by namespace. Written by',
        "tools/list_mindspore_names.py. A script may import any of them; see `missing`.",
        '"""',
        "",
        "REAL_NAMES = {",
    ]
    for namespace, paths in MODULES.items():
        names = " ".join(sorted(set().union(*map(public_names, paths.split()))))
        lines += [f'    "{namespace}": """', *textwrap.wrap(names, 100), '""",']
    Path(destination).write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main(sys.argv[1])
