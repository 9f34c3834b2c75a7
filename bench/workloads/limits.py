"""Builds limits.c for this CPU, and runs it."""

import subprocess
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["cc", *flags, source, "-o", f"{folder}/limits"], check=True)
    subprocess.run([f"{folder}/limits"], check=True)
