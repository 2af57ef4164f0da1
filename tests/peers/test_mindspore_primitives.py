"""Class-style operators and Tensor methods give real MindSpore's values, dtypes and shapes."""

import json

import numpy as np
import pytest
from compat.checks import assert_same, function_of
from compat.primitive_cases import CASES, INPUTS

from lamina.compat import as_mindspore

SCRIPT = """
    import json
    import mindspore as ms
    import numpy as np

    for at, expression in enumerate(json.load(open("cases.json"))):
        scope = {name: ms.Tensor(array) for name, array in np.load("inputs.npz").items()}
        try:
            result = eval(expression, {"ms": ms, "ops": ms.ops, **scope})
            results = result if isinstance(result, tuple) else [result]
            np.savez(f"{at}.npz", *[each.asnumpy() for each in results])
        except Exception as error:
            open(f"{at}.txt", "w").write(str(error))
"""


@pytest.fixture(scope="module")
def folder(run_mindspore, tmp_path_factory):
    folder = tmp_path_factory.mktemp("primitives")
    np.savez(folder / "inputs.npz", **INPUTS)
    (folder / "cases.json").write_text(json.dumps(list(CASES)))
    run_mindspore(SCRIPT, folder)
    return folder


@pytest.mark.parametrize(("at", "expression"), list(enumerate(CASES)), ids=list(CASES))
def test_same_as_mindspore(folder, at, expression):
    assert (folder / f"{at}.npz").exists(), (folder / f"{at}.txt").read_text()
    with as_mindspore():
        function, inputs = function_of(expression)
        assert_same(function(*inputs), tuple(np.load(folder / f"{at}.npz").values()))
