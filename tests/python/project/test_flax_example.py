import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/flax_transformer.py"


def test_the_flax_example_learns_on_the_device():
    finished = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.endswith("backwards is [6 2 9 5 1 4 1 3], on stoker\n")
