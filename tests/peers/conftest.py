"""Real MindSpore, which `make test-peers` installs in an environment of its own."""

import subprocess
import textwrap
from pathlib import Path

import pytest

MINDSPORE_PYTHON = Path(__file__).parents[2] / ".venv-mindspore/bin/python"


@pytest.fixture(scope="session")
def run_mindspore():
    """Runs a script under real MindSpore in the folder `cwd`, and returns what it printed."""

    def run(script, cwd):
        # Graph mode reads a function's source, so the script has to be a file.
        path = Path(cwd) / "under_mindspore.py"
        path.write_text(textwrap.dedent(script))
        done = subprocess.run([MINDSPORE_PYTHON, path], cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    return run
