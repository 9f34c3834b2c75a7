import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def device():
    """Makes the stoker device JAX's default."""
    import jax

    with jax.default_device(jax.devices("stoker")[0]):
        yield


@pytest.fixture
def python():
    """Starts a script in a process of its own, with these variables."""
    started = []

    def start(script, **variables):
        started.append(
            subprocess.Popen(
                [sys.executable, "-c", textwrap.dedent(script)],
                env={**os.environ, "JAX_PLATFORMS": "stoker,cpu", **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_python(python):
    """Runs a script that must succeed, and returns its standard output and error."""

    def run(script, **variables):
        process = python(script, **variables)
        output, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        return output, errors

    return run


@pytest.fixture
def project():
    return Path(__file__).resolve().parents[3]
