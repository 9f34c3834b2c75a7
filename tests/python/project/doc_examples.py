"""Runs the examples of one page, in order, in the current folder. Usage: doc_examples.py PAGE

Python blocks share their names. A C block is written to a file. A shell block runs if it holds only
Stoker's own commands and the compiler's, which leaves out what installs, builds or launches.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_commands(kind, text):
    lines = re.findall(r"^\$ (.*)", text, re.MULTILINE) if kind == "console" else text.splitlines()
    if not all(re.match(r"(stoker|cc) |include=", line) for line in lines):
        return
    folders = ROOT / "build/dev/bin", Path(sys.executable).parent, os.environ["PATH"]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    subprocess.run(["sh", "-ec", "\n".join(lines)], env=environment, check=True, timeout=120)


def run_page(page, names):
    text = page.read_text()
    for block in FENCED.finditer(text):
        kind, code = block.groups()
        if kind == "python":
            above = "\n" * text.count(
                "\n", 0, block.start(2)
            )  # so that errors name the page's line
            exec(compile(above + code, page, "exec"), names)
        elif kind == "c":
            Path(names["c_file"]).write_text(code)
        elif kind in ("sh", "console"):
            run_commands(kind, code)


if __name__ == "__main__":
    sys.modules["tensorflow"] = None  # which Keras would take seconds to import
    run_page(Path(sys.argv[1]), {})
