import itertools
import subprocess
import sys
import textwrap

import pytest

from stoker.io import TFRecordWriter


@pytest.fixture(scope="session")
def tensorflow():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def write_records(tmp_path):
    """Writes records to a new file, and returns its path."""
    numbers = itertools.count()

    def write(records):
        path = str(tmp_path / f"part-{next(numbers)}")
        with TFRecordWriter(path) as writer:
            for record in records:
                writer.write(record)
        return path

    return write


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new process, in tmp_path, and returns what it printed."""

    def run(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
