"""Imports run downward only. The layers are listed in pyproject.toml."""

import subprocess
import sys
from pathlib import Path


def test_imports_run_downward():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--no-logo"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
