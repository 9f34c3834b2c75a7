import jax
import pytest
from parity import assert_trees_close, run_on_cpu, stoker_device


@pytest.fixture
def plan(capfd):
    """Runs a function with options, checks it against XLA:CPU, and returns its plan."""

    def run(function, *args, options=(), tolerance=1e-4):
        options = {"print_plan": True, "tiles": 2, **dict(options)}
        compiled = jax.jit(
            function, compiler_options={f"stoker_{k}": v for k, v in options.items()}
        )
        with jax.default_device(stoker_device()):
            got = compiled(*jax.device_put(args, stoker_device()))
        text = capfd.readouterr().err
        assert_trees_close(got, run_on_cpu(function, *args), tolerance, tolerance)
        return text

    return run
