"""The memory and compile time of a training step. Usage: footprint_jax.py NAME[-DEPTH] ...

Runs on JAX's default device, each model in a process of its own. Prints one JSON line a model: the
workspace that the compiler plans, how far five steps raise the peak of resident memory, and the
seconds to compile and to step. A depth gives the transformer that many layers.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(row):
    import jax
    import models_jax

    name, _, depth = row.partition("-")
    lowered, state, batch = models_jax.lower(name, **({"depth": int(depth)} if depth else {}))
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_s = time.perf_counter() - start
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = resident_bytes("VmRSS"), []
    for _ in range(5):
        start = time.perf_counter()
        state, _ = jax.block_until_ready(compiled(state, batch))
        times.append(time.perf_counter() - start)
    return {
        "model": row,
        "planned_bytes": compiled.memory_analysis().temp_size_in_bytes,
        "resident_bytes": resident_bytes("VmHWM") - before,
        "compile_s": compile_s,
        "step_s": sorted(times)[2],
    }


if __name__ == "__main__":
    if len(sys.argv) == 2:
        print(json.dumps(measure(sys.argv[1])), flush=True)
    else:
        for row in sys.argv[1:]:
            subprocess.run([sys.executable, __file__, row], check=True)
