"""A reference model trained from an infeed on one core, or on two in one of three ways.

Usage: scale_out.py one-core|two-tiles|replicas|processes|apart [MODEL ...]
Every replica has the model's own batch. Prints one JSON line a model: examples a second. `apart`
adds up two one-core jobs that run at once and share nothing: the most that the machine allows.
"""

import json
import os
import statistics
import subprocess
import sys
import time

STEPS = 5
ON_LOOPBACK = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
}


def measure(name, seconds=4.0):
    import jax
    import models_jax
    import optax

    import stoker
    from stoker import replicas

    params, logits, inputs, labels = models_jax.MODELS[name]()
    adam = replicas.averaging(optax.adam(1e-3))
    infeed = stoker.InfeedQueue(stoker.data.Dataset.from_tensors((inputs, labels)).repeat())

    def loss(params, inputs, labels):
        predicted = logits(params, inputs)
        return optax.softmax_cross_entropy_with_integer_labels(predicted, labels).mean()

    def step(params, moments, *batch):
        updates, moments = adam.update(jax.grad(loss)(params, *batch), moments)
        return optax.apply_updates(params, updates), moments

    run = jax.jit(lambda state: stoker.loops.repeat(STEPS, step, state, infeed), donate_argnums=0)
    state = run(jax.device_put([params, adam.init(params)]))
    times = []
    while replicas.broadcast(len(times) < 5 or STEPS * sum(times) < seconds):
        start = time.perf_counter()
        state = jax.block_until_ready(run(state))
        times.append((time.perf_counter() - start) / STEPS)
    examples = replicas.count() * len(labels)
    if replicas.process_index() == 0:
        print(json.dumps({"examples_per_s": examples / statistics.median(times)}), flush=True)


def run_apart(cores, names):
    jobs = [
        subprocess.Popen(
            ["taskset", "-c", str(core), sys.executable, __file__, "one-core", *names],
            stdout=subprocess.PIPE,
        )
        for core in cores[:2]
    ]
    for lines in zip(*(job.stdout for job in jobs), strict=True):
        total = sum(json.loads(line)["examples_per_s"] for line in lines)
        print(json.dumps({"examples_per_s": total}), flush=True)
    return max(job.wait() for job in jobs)


def main(how, *names):
    cores = sorted(os.sched_getaffinity(0))
    if how == "apart":
        sys.exit(run_apart(cores, names))
    if how == "processes":
        launcher = ["mpirun", "-n", "2", "--bind-to", "none", sys.executable, __file__, "rank"]
        sys.exit(subprocess.call([*launcher, *names], env=os.environ | ON_LOOPBACK))
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", os.environ.get("PMI_RANK", "0")))
    os.sched_setaffinity(0, [cores[rank]] if how in ("one-core", "rank") else cores[:2])

    import stoker

    stoker.Config({"auto_select_units": [2 if how == "replicas" else 1]}).apply()
    with stoker.Strategy().scope():
        for name in names or ["cnn"]:
            measure(name)


if __name__ == "__main__":
    main(*sys.argv[1:])
