"""Public model-zoo networks run unchanged, and match real MindSpore from its own checkpoints.

Set MINDSPORE_MODELS to a checkout of github.com/mindspore-ai/models; see tools/check_zoo.py.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"
MODELS = os.environ.get("MINDSPORE_MODELS")
# These import nothing but MindSpore and NumPy.
NAMES = ["LeNet", "SqueezeNet", "U-Net++", "CycleGAN", "TCN", "TextCNN", "LSTM", "BERT", "GCN"]


@pytest.mark.skipif(not MODELS, reason="MINDSPORE_MODELS is not set")
def test_networks_match_in_both_modes(run_mindspore, tmp_path):
    arguments = [str(Path(MODELS).resolve()), str(tmp_path), *NAMES]
    recording = f"""
        import sys
        sys.path.append({str(TOOLS)!r})
        import check_zoo
        sys.exit(check_zoo.main("record", *{arguments!r}))
    """
    run_mindspore(recording, tmp_path)
    command = [sys.executable, "-m", "lamina", "run", TOOLS / "check_zoo.py", "compare", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(NAMES)} of {len(NAMES)}" in done.stdout


def test_appended_cells_get_mindspores_names(run_mindspore, tmp_path):
    script = """
        from mindspore import nn
        net = nn.Cell()
        net.a, net.b, net.c = nn.CellList(), nn.SequentialCell(), nn.CellList([nn.ReLU()])
        for _ in range(3):
            net.a.append(nn.SequentialCell(nn.Dense(1, 1), nn.PReLU()))
            net.b.append(nn.Dense(1, 1))
            net.c.extend([nn.SequentialCell(nn.PReLU()), nn.PReLU()])
        print([parameter.name for parameter in net.get_parameters()])
    """
    expected = run_mindspore(script, tmp_path)
    command = [sys.executable, "-m", "lamina", "run", tmp_path / "under_mindspore.py"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == expected
