"""What each process of the MPI tests runs. Usage: mpi_job.py FOLDER CASE..."""

import os
import pickle
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from replica_cases import fit, measure, on_each, random_rows, train, units

import stoker
from stoker import errors, loops, replicas
from stoker.data import Dataset

FOLDER = Path(sys.argv[1])
RANK = replicas.process_index()
SIZES = range(520, 524)


def failure_of(function, *args):
    try:
        function(*args)
    except errors.OpError as error:
        return f"{type(error).__name__}: {error}"
    return None


def collectives():
    """With two replicas in each process, for each size of group."""
    with units(2) as strategy:
        rows = random_rows(replicas.count(), 1001)

        def each(x, size):
            tree = {"float": x, "integer": x[:3].astype("int8"), "empty": x[:0]}
            parts = replicas.reduce_scatter([x, x[:5]], size, "max")
            return replicas.cross_replica_sum(tree, size), replicas.all_gather(x, size), parts

        sizes = range(2, replicas.count() + 1, 2)
        sizes = [size for size in sizes if replicas.count() % size == 0]
        return on_each(strategy, lambda x: {size: each(x, size) for size in sizes}, rows)


def early_sums():
    """Gradients that travel in parts during the backward pass, and then all at once at its end."""
    rng = np.random.default_rng(0)
    layers = [(rng.normal(0, 0.04, (n, n + 1)).astype("f"), np.ones(n + 1, "f")) for n in SIZES]

    def loss(layers, x):
        for weight, bias in layers:
            x = jnp.tanh(x @ weight + bias)
        return x.sum()

    def gradients(layers, limit):
        x = jnp.full((4, SIZES[0]), replicas.index() / 7)
        x += stoker.nn.embedding_lookup(jnp.zeros(1), limit)  # fails in the second process
        found = jax.tree.map(lambda g: g * 0.3, jax.grad(loss)(layers, x))
        return replicas.cross_replica_sum(found)

    outcomes = []
    for options in ({}, {"optimizations.maximum_cross_replica_sum_buffer_size": 1 << 30}):
        with units(2, **options) as strategy, strategy.scope():
            jitted = jax.jit(lambda *args: gradients(*args))
            plan = jitted.lower(layers, 0).compile().as_text()
            failure = failure_of(strategy.run, jitted, [layers, RANK])
            outcomes.append((plan, failure, jax.device_get(strategy.run(jitted, [layers, 0]))))
    return outcomes


def broadcast():
    key = jax.random.key(RANK)
    sent = replicas.broadcast({"wide": np.full(3, RANK + 2**60), "rank": RANK + 0.1, "key": key})
    return sent | {"key": np.asarray(jax.random.key_data(sent["key"]))}


def training():
    return [train(1, 8), train(2, 4, pooled_norm=True), train(4, 2)]


def keras_fit():
    return [
        fit(1, 8),
        fit(2, 4, steps_per_execution=4, source="unknown length"),
        fit(1, 8, source="arrays"),
        fit(1, 8, examples=40, steps_per_execution=2),
    ]


def keras_metrics():
    """The second process's last batch is short."""
    return measure(1, examples=46)


def failures():
    with units(2, **{"flags.sync_replica_start": True}) as strategy:
        infeed = stoker.InfeedQueue(Dataset.range(5 if RANK else 100))

        def program():
            return loops.repeat(9, lambda n, x: n + replicas.cross_replica_sum(x), [0], infeed)

        def strays():
            return replicas.cross_replica_sum(jnp.ones(RANK + 1))

        found = [failure_of(strategy.run, program), failure_of(strategy.run, strays)]
        return *found, float(strategy.run(replicas.cross_replica_sum, [1.0]))


def second_exits():
    replicas.barrier()
    return None if RANK else [failure_of(replicas.barrier) for _ in range(2)]


def survive(fate):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the launcher's, once it has seen a death
    replicas.barrier()
    if RANK:
        os.kill(os.getpid(), fate)
        os._exit(1)
    with stoker.config.applied({"flags.collective_timeout": 100}):
        return [failure_of(replicas.barrier) for _ in range(2)]


def second_is_killed():
    return survive(signal.SIGKILL)


def second_freezes():
    return survive(signal.SIGSTOP)


for case in sys.argv[2:]:
    (FOLDER / f"{case}-{RANK}").write_bytes(pickle.dumps(globals()[case]()))
