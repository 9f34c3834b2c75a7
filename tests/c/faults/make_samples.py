"""Writes samples/: the datasets and programs that only Python can trace, for the C tests here.

They are in stored formats, so they need writing again only when this file changes.
"""

import re
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

import stoker
import stoker.tf as tf
from stoker import _core, replicas
from stoker._device import replication
from stoker._jax import queues as jax_queues

HERE = Path(__file__).resolve().parent
Dataset = tf.data.Dataset
FILES = ["plain", "packed"]  # sweep.c writes them, in the folder where the tests run
SPEC = {"x": tf.io.FixedLenFeature((4,), tf.float32), "y": tf.io.FixedLenFeature((), tf.int64)}


def records():
    return Dataset.from_tensor_slices(FILES).interleave(tf.data.TFRecordDataset)


def shuffled():
    def prepare(record):
        row = tf.io.parse_single_example(record, SPEC)
        return row["x"] * 2 + tf.random.uniform((4,), seed=1), row["y"]

    return records().map(prepare).shuffle(10, seed=1)


def parsed(batch):
    return tf.io.parse_example(batch, SPEC)


def arranged(n):
    grid = tf.reshape(tf.range(12, dtype=tf.int64) + n, (3, 4))
    joined = tf.concat([tf.pad(grid, [[1, 0], [0, 0]]), tf.tile(grid[:1], [2, 1])], 0)
    return tf.gather(tf.transpose(joined), [n % 4, 0]), tf.broadcast_to(n, tf.shape(grid))


def selected(n):
    row = tf.range(n + 1)
    kept = tf.boolean_mask(row, row % 2 == 0)
    return tf.tensor_scatter_nd_update(kept, [[0]], [n]), tf.ensure_shape(row[:1], [1])


def branched(n):
    tf.debugging.assert_less(n, tf.constant(99, tf.int64))
    row = tf.cond(n % 2 == 0, lambda: tf.fill([2], n), lambda: tf.stack([n, -n]))
    return tf.map_fn(lambda k: k * k, row), tf.random.stateless_normal([2], [n, n])


def worded(line):
    number, text = tf.io.decode_csv(line, [0, ""])
    words = tf.strings.split(tf.strings.upper(text))
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["A"], [1]), -1)
    joined = tf.strings.join([tf.strings.substr(text, 0, 1), text])
    first = tf.strings.to_number(tf.strings.substr(line, 0, 1))
    return number, table.lookup(words), tf.strings.length(joined), first, joined == "aa b"


def listed(batch):
    spec = {"x": tf.io.VarLenFeature(tf.float32), "y": tf.io.RaggedFeature(tf.int64)}
    rows = tf.io.parse_example(batch, spec)
    return tf.sparse.to_dense(rows["x"]), rows["y"].flat_values


def decoded(name, tensor):
    return tf.io.decode_raw(tf.io.read_file(name), tf.uint8), tf.io.parse_tensor(tensor, tf.int32)


def pictured(pixels):
    png = tf.io.decode_png(tf.image.encode_png(pixels))
    return tf.image.resize(tf.io.decode_jpeg(tf.image.encode_jpeg(png)), (5, 7), "bicubic")


def datasets():
    lines = tf.data.TextLineDataset("lines")
    tensor = tf.io.serialize_tensor(np.arange(3, dtype=np.int32)).numpy()
    pixels = np.arange(2 * 8 * 8 * 3).astype(np.uint8).reshape(2, 8, 8, 3)
    numbers = Dataset.range(4)
    uneven = numbers.flat_map(lambda n: Dataset.range(n + 1).batch(2))
    fixed = tf.data.FixedLengthRecordDataset("lines", 6)
    with mock.patch("os.getcwdb", return_value=b"."):
        kept = shuffled().cache("kept")
    nested = numbers.flat_map(lambda n: Dataset.range(2).map(lambda k: k + n))
    counted = numbers.apply(tf.data.experimental.assert_cardinality(4))
    twice = numbers.shuffle(4, seed=2).repeat(2)
    records_and_a_line = records().take(6).concatenate(lines.take(1))
    return {
        "cached_in_memory": shuffled().cache().batch(8).repeat(2).prefetch(2),
        "cached_in_a_file": kept.batch(8).repeat(2),
        "shared": Dataset.zip((twice, twice))
        ._shard_together(2, 1)
        .shuffle(3, 1)
        ._shard_together(2, 0),
        "ignoring": records_and_a_line.batch(2).map(parsed).ignore_errors(),
        "nested": nested.concatenate(counted).skip(1).with_options(tf.data.Options()),
        "mixed": Dataset.sample_from_datasets([records().shard(2, 1), fixed], seed=1).enumerate(),
        "padded": uneven.filter(lambda row: row[0] < 3).padded_batch(2).unbatch().take(5),
        "arranged": numbers.map(arranged),
        "selected": numbers.take(2).map(selected),
        "branched": numbers.map(branched),
        "worded": lines.map(worded),
        "listed": records().batch(16).map(listed),
        "decoded": Dataset.from_tensors(("lines", tensor)).repeat(2).map(decoded),
        "pictured": Dataset.from_tensor_slices(pixels).map(pictured),
    }


def ramp(*shape):
    return jnp.sin(jnp.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def train(weights, batch):
    def loss(weights):
        x, y = batch
        logits = jnp.tanh(x @ weights["hidden"]) @ weights["out"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, y % 3).mean()

    value, gradients = jax.value_and_grad(loss)(weights)
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients), value


def layers():
    def loss(kernel, table):
        images = table[jnp.arange(72) % 5].reshape(2, 1, 6, 6)
        features = lax.conv(images, kernel, (1, 1), "SAME")
        pooled = lax.reduce_window(features, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        last, _ = lax.scan(lambda h, x: (jnp.tanh(h @ x), None), ramp(3, 3), pooled[0])
        return jnp.sort(jnp.cumsum(last)).sum()

    return jax.grad(loss, (0, 1))(ramp(3, 1, 3, 3), ramp(5))


def pipelined():
    weights, optimizer = {"a": ramp(4, 5), "b": ramp(5, 2)}, optax.sgd(0.1)
    return stoker.pipelining.pipeline(
        [lambda w, x: jnp.tanh(x @ w["a"]), lambda w, h: jnp.mean((h @ w["b"]) ** 2)],
        gradient_accumulation_count=4,
        repeat_count=2,
        parameters=weights,
        optimizer=optimizer,
        optimizer_state=optimizer.init(weights),
        inputs=[ramp(3, 4)],
    )


def replicated():
    def step(_, x):
        total = replicas.cross_replica_mean(x + replicas.index())
        return replicas.all_gather(replicas.reduce_scatter(jnp.cos(total))).ravel()

    return lax.fori_loop(0, 5, step, ramp(64))


def with_custom_op():
    """The library's hash is left as zeros, for the test to fill in."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/snake.so", HERE.parents[2] / "examples/custom_op.c"
        flags = ["-shared", "-fPIC", "-I", stoker.custom_ops.include_dir()]
        subprocess.run(["cc", *flags, source, "-lm", "-o", library], check=True)
        snake = stoker.custom_ops.CustomOp(library, "snake")
    program = bytecode(lambda: jax.grad(lambda a: snake(ramp(9), a).sum())(ramp(2)[1]))
    program, count = re.subn(rb"[0-9a-f]{16}(?= snake)", b"0" * 16, program)
    assert count, "the hash has a leading zero; build the library with another flag"
    return program


def bytecode(function, replica_count=1):
    with stoker.Strategy().scope(), replication.local_count(replica_count):
        return jax_queues.standalone_bytecode(jax.jit(function).trace())


def main():
    jax.config.update("jax_traceback_in_locations_limit", 0)
    stoker.Config({"auto_select_units": 2}).apply()
    samples = {f"{name}.plan": _core.encode_plan(d._plan) for name, d in datasets().items()}
    samples["layers.mlirbc"] = bytecode(layers)
    samples["pipelined.mlirbc"] = bytecode(pipelined)
    samples["replicated.mlirbc"] = bytecode(replicated, 2)
    samples["custom_op.mlirbc"] = with_custom_op()
    weights = {"hidden": ramp(4, 8), "out": ramp(8, 3)}
    stoker.save_step(HERE / "samples/training.step", train, weights, shuffled().batch(8, True))
    for name, content in samples.items():
        (HERE / "samples" / name).write_bytes(content)


if __name__ == "__main__":
    main()
