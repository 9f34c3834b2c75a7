"""Seeds for parsers/bytecode.c."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import stoker
from stoker._device import replication
from stoker._jax import plugin
from stoker._jax import queues as jax_queues

SAMPLES = Path(__file__).parents[2] / "c" / "ir"
X, IMAGES, KERNEL = np.ones((4, 4), "f"), np.ones((2, 4, 4, 2), "f"), np.ones((2, 2, 2, 2), "f")
ROWS = np.arange(3, dtype="i")


def bytecode(function, *args, **options):
    traced = jax.jit(function, **options).trace(*args)
    return jax_queues.bytecode_of(traced.lower(lowering_platforms=(plugin.PLATFORM,)))


def convolution(images, kernel):
    numbers = ("NHWC", "HWIO", "NHWC")
    out = lax.conv_general_dilated(images, kernel, (2, 1), "SAME", dimension_numbers=numbers)
    return lax.reduce_window(out, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID").sum()


def indexing(x, rows):
    window = lax.dynamic_slice(x, (rows[0], rows[1]), (2, 2))
    return x.at[rows].add(x[rows]), lax.dynamic_update_slice(x, window, (rows[2], rows[0]))


def control(x, rows):
    def step(carry, row):
        return lax.switch(rows[0], [jnp.sin, jnp.negative], carry + row), carry.max()

    return lax.scan(step, x[0], x)


def types(x):
    bits = lax.bitcast_convert_type(x, np.uint8)
    return (bits >> 2) % 3, lax.complex(x, x) ** 2, x.astype(jnp.bfloat16) < np.float16(1)


def movement(x):
    padded = lax.pad(x.T[::-1], 0.0, [(1, -1, 1), (0, 2, 0)])
    return jnp.concatenate([padded[::2], padded]).reshape(-1), x.cumsum(0), x.argmax(1), x.sort()


def queues():
    infeed = stoker.InfeedQueue(stoker.data.Dataset.from_tensors(X).repeat())
    outfeed = stoker.OutfeedQueue()

    def step(w, x):
        outfeed.enqueue(w.sum())
        return stoker.replicas.cross_replica_sum(w @ x)

    with replication.local_count(2):
        return bytecode(lambda w: stoker.loops.repeat(2, step, [w], infeed), X)


def pipeline():
    infeed = stoker.InfeedQueue(stoker.data.Dataset.from_tensors(X).repeat())
    optimizer = optax.sgd(0.5)

    def train(weights):
        return stoker.pipelining.pipeline(
            [lambda w, x: x @ w[0], lambda w, x: (x * w[1]).sum()],
            2,
            parameters=weights,
            optimizer=optimizer,
            optimizer_state=optimizer.init(weights),
            infeed_queue=infeed,
            device_mapping=[0, 0],
        )

    return bytecode(train, [X, X])


def sharded():
    mesh = AbstractMesh((2, 2), ("a", "b"))

    def body(x):
        moved = lax.ppermute(lax.all_to_all(x, "a", 1, 0, tiled=True), "b", [(0, 1)])
        total = lax.psum_scatter(lax.all_gather(x, "a", tiled=True), "b", tiled=True)
        return moved + lax.axis_index("a"), lax.psum(total, "b")

    def program(x):
        x = lax.with_sharding_constraint(x @ x.T, NamedSharding(mesh, P(None, ("a", "b"))))
        return jax.shard_map(body, mesh=mesh, in_specs=P("a", "b"), out_specs=P("a", "b"))(x)

    return bytecode(
        program, jax.ShapeDtypeStruct((4, 4), "f", sharding=NamedSharding(mesh, P("a")))
    )


def seeds():
    plugin.register()
    network = bytecode(jax.grad(lambda w, x: jax.nn.softmax(jnp.tanh(x @ w) @ w)[0, 0]), X, X)
    pooling = bytecode(jax.grad(convolution, (0, 1)), IMAGES, KERNEL)
    yield "sample", b"c\4" + (SAMPLES / "sample.mlirbc").read_bytes()
    yield "numerics", b"c\1" + (SAMPLES / "numerics.mlirbc").read_bytes()
    yield "network", b"c\2" + network
    yield "convolution", b"c\0" + pooling
    yield "indexing", b"c\0" + bytecode(indexing, X, ROWS, donate_argnums=0)
    yield "control", b"c\2" + bytecode(control, X, ROWS)
    yield "types", b"c\0" + bytecode(types, X)
    yield "movement", b"c\0" + bytecode(movement, X)
    yield "queues", b"c\0" + queues()
    yield "pipeline", b"c\0" + pipeline()
    yield "sharded", b"m\1" + sharded()
    yield "explain-ipu", b"x\2" + pooling
    yield "explain-tpu", b"x\3" + network
