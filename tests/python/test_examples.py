"""The examples in Python do what they say."""

import re
import subprocess
import sys

import pytest
from PIL import Image


def run(script, folder):
    result = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        text=True,
        capture_output=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_training(root, tmp_path):
    output = run(root / "examples" / "train_activation.py", tmp_path)
    first, *_, last = map(float, re.findall(r"loss (\S+)", output))
    assert last < first / 100


def test_dask(root, tmp_path):
    pytest.importorskip("distributed")
    output = run(root / "examples" / "rasterise_with_dask.py", tmp_path)
    assert "counts equal: True\nsums equal: True" in output
    assert 398_000 < int(output.split()[0]) < 400_000  # All but 0.1% are within 3.3 deviations.
    assert Image.open(tmp_path / "points.png").size == (300, 200)
