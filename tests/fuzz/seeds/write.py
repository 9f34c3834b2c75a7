"""Writes the seeds into tests/fuzz/inputs, with Stoker's own writers.

python tests/fuzz/seeds/write.py [TARGET...]
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

INPUTS = Path(__file__).resolve().parents[1] / "inputs"


def main(targets):
    os.environ["JAX_PLATFORMS"] = "stoker"
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "1"
    os.environ["JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX"] = ".*/"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for target in targets:
            (INPUTS / target).mkdir(parents=True, exist_ok=True)
            for name, content in importlib.import_module(target).seeds():
                (INPUTS / target / name).write_bytes(content)


if __name__ == "__main__":
    main(sys.argv[1:] or ["records", "payloads", "plans", "saved", "text", "stores", "bytecode"])
