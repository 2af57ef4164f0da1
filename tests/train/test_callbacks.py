"""The callbacks that come with Model."""

import io
import logging
import re
import sys

import numpy as np
import pytest

import lamina as lm
from lamina import nn, train


class Scripted(nn.Cell):
    """A training step whose loss is its input, and whose weight counts the steps."""

    def __init__(self):
        super().__init__()
        self.weight = lm.Parameter(np.float32(0))
        self.optimizer = nn.SGD([self.weight], 1.0)

    def construct(self, loss):
        self.weight += 1
        return loss


def run_losses(losses, *callbacks):
    """One epoch for each loss."""
    net, batches = Scripted(), [np.array(loss, np.float32) for loss in losses]
    lm.Model(net).train(len(losses), batches, callbacks, dataset_sink_mode=True, sink_size=1)
    return net


def test_monitors_print_what_mindspore_prints(make, capsys):
    model, data = make()
    history = train.History()
    model.fit(2, data, data, [2], [train.LossMonitor(3), train.TimeMonitor(), history])
    timing = "epoch time: # ms, per step time: # ms"
    assert re.sub(r"\d+\.\d+", "#", capsys.readouterr().out).splitlines() == [
        "epoch: 1 step: 3, loss is #",
        f"Train {timing}",
        "epoch: 2 step: 2, loss is #",
        f"Eval {timing}",
        "Eval result: epoch 2, metrics: {'accuracy': #, 'loss': #}",
        f"Train {timing}",
    ]
    assert history.epoch == {"epoch": [1, 2]}
    assert [len(history.history[name]) for name in ("net_output", "accuracy")] == [2, 1]


def test_a_loss_that_is_not_finite_ends_the_run():
    with pytest.raises(ValueError, match=r"epoch: 2 step: 1\. Invalid loss, terminating training"):
        run_losses([1, np.nan, 1], train.LossMonitor(0))


def test_early_stopping_restores_the_best_weights():
    stopper = train.EarlyStopping("loss", 0.5, 2, restore_best_weights=True)
    net = run_losses([5, 6, 3, 2.8, 4, 1], stopper)
    assert (stopper.stopped_epoch, float(net.weight)) == (5, 3)


def test_early_stopping_follows_a_metric_upward(make):
    model, data = make(rate=0.0)
    stopper = train.EarlyStopping("accuracy", min_delta=1)
    model.fit(5, data, data, callbacks=stopper)
    assert stopper.stopped_epoch == 2
    with pytest.warns(UserWarning, match="without validation"):
        model.train(1, data, stopper)


def test_rates_fall_on_a_plateau():
    rates = []
    reducer = train.ReduceLROnPlateau("loss", 0.5, 2, cooldown=2, min_lr=0.2)
    note = train.LambdaCallback(
        on_train_epoch_end=lambda run: rates.append(run.original_args().optimizer.get_lr().item())
    )
    run_losses([1] * 9, reducer, note)
    assert rates == pytest.approx([1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2])


def test_a_scheduler_changes_the_rate_without_a_compilation(make):
    lm.set_context(mode=lm.GRAPH_MODE)
    model, data = make()
    model.train(1, data, train.LearningRateScheduler(lambda rate, step: rate / step))
    assert float(model.train_network.optimizer.learning_rate) == pytest.approx(0.05 / 24)
    assert lm.recompile_reasons(model.train_network) == []


def test_checkpoints_are_named_and_kept_as_in_mindspore(make, tmp_path):
    config = train.CheckpointConfig(3, keep_checkpoint_max=2, append_info=["step_num", {"a": 1}])
    for _ in range(3):
        model, data = make()
        saver = train.ModelCheckpoint("net", tmp_path, config)
        model.train(2, data, saver)
    expected = {f"net{run}-2_{step}.ckpt" for run in ("", "_1", "_2") for step in (2, 4)}
    assert {path.name for path in tmp_path.iterdir()} == expected
    saved = lm.load_checkpoint(saver.latest_ckpt_file_name)
    assert (int(saved["step_num"]), int(saved["a"]), int(saved["global_step"])) == (8, 1, 8)
    assert saved.keys() >= {"0.weight", "1.moving_mean", "moment1.0.weight", "beta1_power"}


def test_a_failing_run_can_leave_a_checkpoint(tmp_path):
    config = train.CheckpointConfig(9, exception_save=True)
    with pytest.raises(ValueError, match="Invalid loss"):
        run_losses([1, np.inf], train.LossMonitor(), train.ModelCheckpoint("a", tmp_path, config))
    assert [path.name for path in tmp_path.iterdir()] == ["a-2_1_breakpoint.ckpt"]


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """The lines that are left, once carriage returns and erasures have had their effect."""
        lines, row = [""], 0
        for piece in re.findall(r"\x1b\[[?\d;]*[a-zA-Z]|\n|[^\x1b\n\r]+", self.getvalue()):
            row += {"\n": 1, "\x1b[1A": -1}.get(piece, 0)
            lines += [""] * (row + 1 - len(lines))
            if piece == "\x1b[2K":
                lines[row] = ""
            elif piece[0] not in "\x1b\n":
                lines[row] += piece
        return [line for line in lines if line]


def test_the_progress_bar_leaves_printed_lines_whole(monkeypatch):
    terminal, line = Terminal(), "[bold]:smile: " + "word " * 40 + "end"
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", terminal)
    logger = logging.getLogger("progress")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(terminal)])
    talk = train.LambdaCallback(on_train_step_end=lambda _: (print(line), logger.error("logged")))
    run_losses([2, 1], talk)
    assert "epoch 1, loss 2" in terminal.getvalue()
    assert terminal.screen() == [line, "logged"] * 2
    assert sys.stdout is logger.handlers[0].stream is terminal
