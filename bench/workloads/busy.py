"""A model of models_jax.py alone, and beside one busy process, in turns. Usage: busy.py NAME ..."""

import json
import signal
import statistics
import subprocess
import sys
import time

import jax
from models_jax import lower


def measure(name, neighbour):
    lowered, state, batch = lower(name)
    compiled = lowered.compile()
    times = {signal.SIGSTOP: [], signal.SIGCONT: []}
    for _ in range(5):
        for order, kept in times.items():
            neighbour.send_signal(order)
            for _ in range(5):
                start = time.perf_counter()
                state, _ = jax.block_until_ready(compiled(state, batch))
                kept.append(time.perf_counter() - start)
    alone, beside = map(statistics.median, times.values())
    return {"step_s": beside, "ratio": beside / alone}


if __name__ == "__main__":
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for name in sys.argv[1:]:
                print(json.dumps(measure(name, busy)), flush=True)
        finally:
            busy.kill()
