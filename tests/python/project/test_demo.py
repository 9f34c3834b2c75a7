import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"

# The label says which rows of an image are bright, so a few steps learn it.
ON_MADE_UP_IMAGES = """
import runpy, sys
import numpy as np
import fashion_mnist_data

def load(split):
    rng = np.random.default_rng(len(split))
    labels = rng.integers(0, 7, 500 if split == "train" else 100, np.uint8)
    bright = np.arange(28)[:, None] // 4 == labels[:, None, None]
    return (rng.integers(0, 50, (len(labels), 28, 28)) + 200 * bright).astype(np.uint8), labels

fashion_mnist_data.load = load
sys.modules["tensorflow"] = None
demo = runpy.run_path("fashion_mnist.py")
assert demo["model"].weights[0].value.device.platform == "stoker"
"""


def test_demo_learns_on_the_device_without_tensorflow(monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND")
    command = [sys.executable, "-c", ON_MADE_UP_IMAGES]
    finished = subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "Warning" not in finished.stderr
    last_line = finished.stdout.splitlines()[-1]
    assert float(re.fullmatch(r"test accuracy (\d\.\d{3}), \d+ images/s", last_line)[1]) > 0.9
