"""Model's loops, resuming, and mixed precision."""

import numpy as np
import pytest

import lamina as lm
from lamina import nn, train
from lamina.errors import LaminaError

both_modes = pytest.mark.parametrize("mode", [lm.GRAPH_MODE, lm.PYNATIVE_MODE])


class Losses(train.Callback):
    def __init__(self):
        self.seen = []

    def step_end(self, run_context):
        state = run_context.original_args()
        self.seen.append((state.cur_epoch_num, state.cur_step_num, float(state.net_outputs)))


@both_modes
def test_it_learns_and_compiles_once(make, mode):
    lm.set_context(mode=mode)
    model, data = make()
    model.fit(10, data, data, valid_frequency=3)
    assert model.eval(data)["accuracy"] > 0.9
    assert model.predict(np.eye(3, dtype=np.float32) * 2).argmax(1).tolist() == [0, 1, 2]
    assert lm.recompile_reasons(model.train_network) == []


@both_modes
@pytest.mark.parametrize("done", [8, 10], ids=["after an epoch", "within one"])
def test_resuming_gives_the_same_losses(make, tmp_path, mode, done):
    lm.set_context(mode=mode)
    whole, rest = Losses(), Losses()
    settings = {"dropout": 0.3, "rate": nn.CosineDecayLR(0.001, 0.05, 16)}
    model, data = make(**settings)
    saver = train.ModelCheckpoint("net", tmp_path, train.CheckpointConfig(done))
    model.train(4, data, [whole, saver])
    model, data = make(**settings)
    name = "net-2_4.ckpt" if done == 8 else "net-3_2.ckpt"
    assert lm.load_param_into_net(model.train_network, lm.load_checkpoint(tmp_path / name))[0] == []
    if done == 10:
        data.set_init_step(done)
    model.train(4, data, rest, initial_epoch=2)
    assert rest.seen == whole.seen[done:]


def test_random_numbers_differ_between_steps_and_runs(make):
    model, data = make(dropout=0.5, rate=0.0)
    losses, batches = Losses(), [next(iter(data))] * 2
    model.train(2, batches, losses)
    model.train(2, batches, losses)
    assert len({loss for _, _, loss in losses.seen}) == 8


def test_hooks_run_in_order_under_both_sets_of_names(make):
    calls = []

    def hook(name):
        return lambda *_: calls.append(name)

    events = ["begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end"]
    old = type("Old", (train.Callback,), {event: hook(event) for event in events})()
    new = train.LambdaCallback(on_eval_end=hook("validated"))
    model, data = make()
    batch = [next(iter(data))]
    model.fit(1, batch, batch, callbacks=[old, new])
    assert calls == [*events[:4], "validated", *events[4:]]
    calls.clear()
    model.eval(batch, old)
    assert calls == events


def test_training_goes_on_after_a_callback_evaluates(make):
    model, data = make()
    modes = []
    callback = train.LambdaCallback(
        on_train_step_begin=lambda _: model.predict(np.ones((1, 3), np.float32)),
        on_train_step_end=lambda _: modes.append(model.predict_network[1].training),
    )
    model.train(1, data, callback)
    assert modes == [True] * 4


def test_sink_size_is_the_length_of_an_epoch(make):
    plain, sunk = Losses(), Losses()
    model, data = make()
    model.train(3, data, plain)
    model, data = make()
    model.train(2, data, sunk, dataset_sink_mode=True, sink_size=5)
    assert [each[1:] for each in sunk.seen] == [each[1:] for each in plain.seen[:10]]
    assert [each[0] for each in sunk.seen] == [1] * 5 + [2] * 5


@pytest.mark.parametrize(
    ("level", "dense", "norm"),
    [("O1", "float16", "float32"), ("O2", "float16", "float32"), ("O3", "float16", "float16")],
)
def test_mixed_precision(make, level, dense, norm):
    manager = train.DynamicLossScaleManager(2**20, 4, 100)
    model, data = make(amp_level=level, loss_scale_manager=manager)
    model.train(10, data, train.LossMonitor(0))
    net = model.predict_network
    assert model.eval(data)["accuracy"] > 0.9
    assert net[0](lm.numpy.ones((2, 3))).dtype == dense
    assert net[1](lm.numpy.ones((2, 16))).dtype == norm
    assert {str(each.dtype) for each in net.get_parameters()} == {"float32"}
    assert manager.get_loss_scale() == float(model.train_network.scale_sense) < 2**20


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model, data: model.train(2, data, initial_epoch=2), "leaves none"),
        (lambda model, data: model.train(1, []), "no batches"),
        (lambda model, data: model.train(1, iter(data)), "needs a dataset"),
        (lambda model, data: model.train(1, [(np.ones(3),)]), "got 1 columns"),
        (lambda model, data: model.train(1, data, [print]), "LambdaCallback"),
        (lambda model, data: lm.Model(nn.ReLU()).eval(data), "no metrics"),
        (lambda model, data: lm.Model(nn.ReLU(), metrics={"acc"}), "need a loss_fn"),
        (lambda model, data: lm.Model(nn.ReLU(), amp_level="O2"), "needs an optimizer"),
    ],
)
def test_refusals(make, mistake, message):
    with pytest.raises(LaminaError, match=message):
        mistake(*make())


def test_other_reads_of_the_data_do_not_change_a_run(make):
    plain, disturbed = Losses(), Losses()
    model, data = make()
    model.train(3, data, plain)
    model, data = make()
    next(iter(data))
    model.fit(3, data, data, callbacks=disturbed)
    assert disturbed.seen == plain.seen


def test_training_an_epoch_at_a_time_goes_on_with_new_orders(make):
    whole, pieces = Losses(), Losses()
    model, data = make()
    model.train(3, data, whole)
    model, data = make()
    for _ in range(3):
        model.train(1, data, pieces)
    assert [loss for *_, loss in pieces.seen] == [loss for *_, loss in whole.seen]


@pytest.mark.parametrize("transform", [lambda f: f, lm.jit], ids=["eager", "compiled"])
def test_a_loss_scaler_follows_the_overflows(transform):
    scaler = train.amp.DynamicLossScaler(8, 2, 2)

    @transform
    def step(gradient):
        scaled = scaler.scale((gradient,))
        plain = scaler.unscale(scaled)
        scaler.adjust(train.amp.all_finite(plain))
        return scaled[0], plain[0]

    seen = [[*map(float, step(lm.Tensor(x)))] for x in (1.0, 1.0, 1.0, np.inf, 1.0, 1.0, 1.0)]
    assert seen == [[8, 1], [8, 1], [16, 1], [np.inf] * 2, [8, 1], [8, 1], [16, 1]]
