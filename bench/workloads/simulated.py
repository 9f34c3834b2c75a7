"""The estimated speed-up of large_jax.py's models. Usage: simulated.py TILES NAME ..."""

import json
import sys

import jax
from large_jax import JOBS

import stoker


def measure(name):
    make, argument = JOBS[name]
    step, state, batch = make(argument)
    report = stoker.explain(jax.jit(step, donate_argnums=0), state, batch, simulate=True)
    return {
        "speed_up": report["simulation"]["estimated_speed_up"],
        "workspace_mb": report["memory"]["workspace_bytes"] / 1e6,
    }


if __name__ == "__main__":
    stoker.Config({"compiler.tiles": int(sys.argv[1])}).apply()
    for name in sys.argv[2:]:
        print(json.dumps(measure(name)), flush=True)
