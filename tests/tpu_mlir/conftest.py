import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[1] / "fixtures" / "tpu-mlir"


@pytest.fixture
def edited(samples, tmp_path):
    """Copies a sample's folder, replaces texts in one file, and returns that file."""

    def edit(file, *replacements):
        path = tmp_path / file
        shutil.copytree((samples / file).parent, path.parent)
        text = path.read_text()
        for old, new, *count in replacements:
            assert old in text
            text = text.replace(old, new, *count)
        path.write_text(text)
        return path

    return edit
