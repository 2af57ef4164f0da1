"""Loading entries into a Cell."""

import numpy as np
import pytest
from checkpoint.samples import FIXTURES, Holder, assert_same, network

import lamina as lm
from lamina.errors import DTypeError, ShapeError

pytestmark = pytest.mark.filterwarnings("error")


def values(net):
    return [float(each.asnumpy().max()) for each in net.get_parameters()]


def test_a_compiled_function_sees_the_loaded_values():
    net, expected = network(), dict(np.load(FIXTURES / "mindspore/mlp_params.npz"))
    doubled = lm.jit(lambda: net.fc2.bias * 2)
    assert doubled().tolist() == [0, 0, 0]
    loaded = lm.load_checkpoint(FIXTURES / "mindspore/mlp_append.ckpt", net)
    loaded["fc2.bias"][...] = 9
    assert_same(net.parameters_dict(), expected)
    assert doubled().tolist() == (expected["fc2.bias"] * 2).tolist()


def test_what_was_not_loaded_is_returned_and_reported():
    net, entries = network(), network(1).parameters_dict() | {"note": "text"}
    del entries["fc1.bias"]
    with pytest.warns(UserWarning, match="1 of 4 parameters .*: fc1.bias") as caught:
        assert lm.load_param_into_net(net, entries) == (["fc1.bias"], ["note"])
    assert caught[0].filename == __file__
    assert values(net) == [1, 0, 1, 1]


def test_a_prefix_is_removed_unless_strict():
    net = network()
    entries = {f"model.net.{name}": each for name, each in network(1).parameters_dict().items()}
    with pytest.warns(UserWarning, match="4 of 4"):
        assert len(lm.load_param_into_net(net, entries, strict_load=True)[0]) == 4
    with pytest.warns(UserWarning, match="prefix 'model.net.'"):
        assert lm.load_param_into_net(net, entries) == ([], [])
    assert values(net) == [1, 1, 1, 1]


@pytest.mark.parametrize("other", ["moments.fc.weight", "adam_v.fc.weight", "aux_fc.weight"])
def test_a_similar_name_does_not_stand_in(other):
    net = Holder(fc=Holder(weight=np.zeros(2)))
    with pytest.warns(UserWarning, match="1 of 1"):
        assert lm.load_param_into_net(net, {other: np.ones(2)}) == (["fc.weight"], [other])


def test_a_cell_that_was_put_into_another_loads_its_own_checkpoint():
    net = network()
    Holder(backbone=net)
    assert net.fc1.bias.name == "backbone.fc1.bias"
    assert lm.load_param_into_net(net, network(1).parameters_dict()) == ([], [])


def test_parameters_of_one_name_are_all_saved(tmp_path):
    def twins(first, second):
        net = Holder()
        net.layers = []
        net.layers.extend([Holder(weight=np.full(2, first)), Holder(weight=np.full(2, second))])
        return net

    lm.save_checkpoint(twins(1, 2), tmp_path / "twins")
    lm.load_checkpoint(tmp_path / "twins.ckpt", net := twins(0, 0))
    assert values(net) == [1, 2]


@pytest.mark.parametrize(
    ("last", "strict", "error", "message"),
    [
        (np.ones(5, np.float32), False, ShapeError, r"fc2.bias is \(5,\) .* \(3,\) in the network"),
        (np.ones((1, 3), np.float32), False, ShapeError, "shapes differ"),
        (np.ones(3, np.int32), False, DTypeError, "int32 in the checkpoint"),
        (np.ones(3, np.float16), True, DTypeError, "strict_load=False"),
        (np.full(3, 1e300), False, DTypeError, "cannot hold its values"),
        ("text", False, DTypeError, "is str"),
        (np.ones(3, np.float16), False, UserWarning, "converted"),
    ],
)
def test_a_failed_load_changes_nothing(last, strict, error, message):
    net = network()
    with pytest.raises(error, match=message):
        lm.load_param_into_net(net, network(1).parameters_dict() | {"fc2.bias": last}, strict)
    assert values(net) == [0, 0, 0, 0]


def test_other_widths_and_trailing_axes_are_converted():
    net = Holder(weight=np.zeros(2, lm.bfloat16), step=np.zeros((), np.int32))
    with pytest.warns(UserWarning, match=r"weight \(float64 to bfloat16\), step"):
        lm.load_param_into_net(net, {"weight": np.full((2, 1, 1), 1.5), "step": np.array([7])})
    assert values(net) == [1.5, 7]
