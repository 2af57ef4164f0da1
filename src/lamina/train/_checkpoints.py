"""Saves checkpoints during a run, and removes the older ones."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lamina.errors import ArgumentError, DTypeError, FileError
from lamina.files import PathLike
from lamina.formats.checkpoint import save_checkpoint
from lamina.nn._cell import Cell, check_cell
from lamina.nn._training.checks import choice, count
from lamina.train._callback import Callback, RunContext, step_in_epoch

_COUNTERS = ("epoch_num", "step_num")


@dataclass
class CheckpointConfig:
    """When to save, what, and how many files to keep.

    Steps take precedence over seconds, and `keep_checkpoint_max` over one file in n minutes; 0 or
    None turns one off. `append_info` lists "epoch_num", "step_num" and dicts of further entries.
    With `exception_save`, a run that fails leaves a last file, whose name ends in "_breakpoint".
    """

    save_checkpoint_steps: int | None = 1
    save_checkpoint_seconds: int | None = 0
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_per_n_minutes: int | None = 0
    integrated_save: bool = True
    async_save: bool | str = False
    saved_network: Cell | None = None
    append_info: Sequence[str | Mapping[str, Any]] | None = None
    enc_key: bytes | None = None
    enc_mode: str = "AES-GCM"
    exception_save: bool = False
    crc_check: bool = False
    remove_redundancy: bool = False
    format: str = "ckpt"
    append_dict: dict[str, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in self.get_checkpoint_policy().items():
            if name != "saved_network" and value is not None:
                count(value, name, 0)
        choice(self.format, "format", ("ckpt", "safetensors"))
        if self.saved_network is not None:
            check_cell(self.saved_network, "saved_network")
        if self.enc_key is not None or self.remove_redundancy:
            raise ArgumentError(
                "Lamina writes whole checkpoints, and does not encrypt them",
                "leave out enc_key and remove_redundancy",
            )
        for entry in self.append_info or ():
            if isinstance(entry, Mapping):
                self.append_dict.update(entry)
            else:
                self.append_dict.setdefault(choice(entry, "an entry of append_info", _COUNTERS), 0)

    def get_checkpoint_policy(self) -> dict[str, Any]:
        """The settings that say when to save and what to keep."""
        return {
            name: value for name, value in vars(self).items() if name.startswith(("save", "keep"))
        }


def _unused_prefix(directory: Path, prefix: str) -> str:
    """`prefix`, with a number after it if an earlier run has left its files."""
    earlier = re.compile(rf"{re.escape(prefix)}(?:_(\d+))?-.*\.(?:ckpt|safetensors)")
    matches = filter(None, map(earlier.fullmatch, os.listdir(directory)))
    runs = [int(match[1] or 0) for match in matches]
    return f"{prefix}_{max(runs) + 1}" if runs else prefix


def _checked_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str) or "/" in prefix:
        raise ArgumentError(f"{prefix!r} cannot begin a file's name", "put the folder in directory")
    return prefix


def _made(directory: PathLike) -> Path:
    folder = Path(directory).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(directory, f"cannot be made a folder: {error.strerror}") from None
    return folder


class ModelCheckpoint(Callback):
    """Saves the network and its optimizer as `PREFIX-EPOCH_STEP.ckpt`, and at the end of the run.

    `prefix` and `directory` may be functions of the run's state; such a prefix is the whole name.
    """

    def __init__(
        self,
        prefix: str | Callable[[Any], str] = "CKP",
        directory: PathLike | Callable[[Any], PathLike] | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        if not isinstance(config, CheckpointConfig | None):
            raise DTypeError(f"config needs a CheckpointConfig, got {type(config).__name__}")
        self._config = config or CheckpointConfig()
        self._prefix = prefix if callable(prefix) else _checked_prefix(prefix)
        self._directory = directory if callable(directory) else _made(directory or ".")
        if isinstance(self._prefix, str) and isinstance(self._directory, Path):
            self._prefix = _unused_prefix(self._directory, self._prefix)
        self._latest_ckpt_file_name = ""
        self._last_triggered_step, self._last_time = 0, time.monotonic()
        self._kept: dict[Path, float] = {}
        """When each file that is still there was saved, oldest first."""
        self._state: Any = None

    @property
    def latest_ckpt_file_name(self) -> str:
        return self._latest_ckpt_file_name

    def begin(self, run_context: RunContext) -> None:
        self._state = run_context.original_args()
        self._last_triggered_step = self._state.get("cur_step_num", 0)

    def step_end(self, run_context: RunContext) -> None:
        state, config = run_context.original_args(), self._config
        if steps := config.save_checkpoint_steps:
            is_due = state.cur_step_num // steps > self._last_triggered_step // steps
        else:
            seconds = config.save_checkpoint_seconds or 0
            is_due = 0 < seconds < time.monotonic() - self._last_time
        if is_due:
            self._remove_older(self._save(state))

    def end(self, run_context: RunContext) -> None:
        state, config = run_context.original_args(), self._config
        is_on = config.save_checkpoint_steps or config.save_checkpoint_seconds
        if is_on and state.cur_step_num != self._last_triggered_step:
            self._remove_older(self._save(state))

    def __exit__(self, *error: Any) -> None:
        state, self._state = self._state, None
        if any(error) and self._config.exception_save and state and "cur_epoch_num" in state:
            self._save(state, "_breakpoint")

    def _save(self, state: Any, ending: str = "") -> Path:
        config, prefix, directory = self._config, self._prefix, self._directory
        if callable(prefix):
            name = _checked_prefix(prefix(state))
        else:
            name = f"{prefix}-{state.cur_epoch_num}_{step_in_epoch(state)}"
        folder = _made(directory(state)) if callable(directory) else directory
        path = folder / f"{name}{ending}.{config.format}"
        extra = dict(config.append_dict)
        for key, done in zip(_COUNTERS, (state.cur_epoch_num, state.cur_step_num), strict=True):
            if key in extra:
                extra[key] = extra[key] + done
        network = state.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(
            network, path, append_dict=extra, crc_check=config.crc_check, format=config.format
        )
        self._latest_ckpt_file_name = str(path)
        self._last_triggered_step, self._last_time = state.cur_step_num, time.monotonic()
        return path

    def _remove_older(self, newest: Path) -> None:
        """Only files that this callback wrote go, and only once the newest is whole."""
        if callable(self._prefix):
            return
        self._kept.pop(newest, None)
        older = [path for path in self._kept if path.parent == newest.parent]
        self._kept[newest] = time.monotonic()
        most, minutes = self._config.keep_checkpoint_max, self._config.keep_checkpoint_per_n_minutes
        if most or not minutes:
            surplus = older[: max(len(older) + 1 - (most or 1), 0)]
        else:
            is_close = (
                len(older) > 1 and self._kept[older[-1]] - self._kept[older[-2]] < 60 * minutes
            )
            surplus = older[-1:] if is_close else []
        for path in surplus:
            del self._kept[path]
            path.unlink(missing_ok=True)
