"""The programs behind tests/samples, which holds one file of each format from each release.

Run this to write the folder of a new release. Never change an older folder, or what a function here
builds: they stand for a user's files and scripts. File names are relative to the working directory.
"""

import ctypes
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import tomllib
import zipfile
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "jax")

import jax
import jax.numpy as jnp
import numpy as np

import stoker
import stoker.tf as tf
from stoker import _core

Dataset = tf.data.Dataset
ROOT = Path(__file__).resolve().parents[3]
SAMPLES = ROOT / "tests/samples"


def write_inputs():
    """Long enough that states hold places inside the files. They follow from a formula."""
    for number, name in enumerate(["a", "b", "c"]):
        ids = 3000 * number + np.arange(3000)
        pixels = (ids[:, None] * np.arange(1, 109) % 251).astype(np.uint8)
        columns = {"id": ids, "pixels": stoker.io.Raw(pixels), "name": [f"n{id}" for id in ids]}
        stoker.io.write_examples(name, columns, compression="GZIP" if name == "c" else None)


def parse(record):
    spec = {
        "id": tf.io.FixedLenFeature((), tf.int64),
        "pixels": tf.io.FixedLenFeature((), tf.string),
    }
    row = tf.io.parse_single_example(record, spec)
    return row["id"], tf.reshape(tf.io.decode_raw(row["pixels"], tf.uint8), (6, 6, 3))


def augment(id, image):
    image = tf.image.random_flip_left_right(tf.image.resize(image, (8, 8)))
    image = tf.image.random_crop(image, (6, 6, 3), seed=3) / 255
    noise = tf.cond(id % 2 == 0, lambda: tf.random.normal(()), lambda: tf.exp(-1.0))
    return id, image + 0.1 * noise


def training(pattern="[abc]", size=700):
    records = Dataset.list_files(pattern).interleave(tf.data.TFRecordDataset, 2, block_length=3)
    return records.shuffle(size).map(parse).map(augment).batch(4, True).repeat().prefetch(2)


def summarised():
    return training().map(lambda ids, images: (ids, tf.reduce_sum(images[:, 0], (1, 2))))


def every_stage():
    ids = tf.data.TFRecordDataset(["a", "b", "c"]).ignore_errors().map(lambda row: parse(row)[0])
    nested = Dataset.range(1, 200).flat_map(lambda n: Dataset.range(n).map(lambda x: x * n))
    generated = Dataset.from_generator(lambda: range(9000), tf.int64, ())
    parts = [
        ids.skip(5).shard(3, 1).filter(lambda id: id % 7 != 0),
        nested.take_while(lambda x: x < 30_000).cache(),
        generated.batch(7).unbatch().shuffle(50, seed=2).cache("partial"),
        Dataset.random(seed=4).take(1000).concatenate(Dataset.counter(10**6)),
    ]
    mixed = Dataset.sample_from_datasets(parts, [0.3, 0.2, 0.2, 0.3], seed=1).take(8000)
    mixed = mixed.apply(tf.data.experimental.assert_cardinality(8000)).shuffle(200).repeat(2)
    rows = mixed.enumerate().map(lambda i, x: tf.fill([i % 3 + 1], x)).padded_batch(4)
    return rows.with_options(tf.data.Options())


# With how many elements each has given when its state is saved.
ITERATORS = {"training": (summarised, 3001), "every_stage": (every_stage, 1250)}


def cached():
    rows = tf.data.TFRecordDataset("a").take(9).map(parse).shuffle(9)
    return rows.map(lambda id, image: (id, tf.cast(image[0, 0], tf.float32) / 2, "x")).cache("rows")


def plain(value):
    """As JSON would give it back."""
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()


def following(iterator):
    """The next elements, and some from well beyond what was in any buffer."""
    return plain([*itertools.islice(iterator, 3), *itertools.islice(iterator, 1500, 1502)])


class CInput:
    """A pipeline of stoker/input.h."""

    class Feature(ctypes.Structure):
        _fields_ = [("key", ctypes.c_char_p), ("dtype", ctypes.c_int)]
        _fields_ += [("length", ctypes.c_int64), ("fallback", ctypes.c_void_p)]

    class Tensor(ctypes.Structure):
        _fields_ = [("dtype", ctypes.c_int), ("rank", ctypes.c_int)]
        _fields_ += [("dims", ctypes.c_void_p), ("data", ctypes.POINTER(ctypes.c_int64))]

    class Bytes(ctypes.Structure):
        _fields_ = [("data", ctypes.POINTER(ctypes.c_char)), ("size", ctypes.c_size_t)]

    def call(self, name, *args):
        function = getattr(self.library, f"stk_input_{name}")
        function.restype = ctypes.c_void_p
        assert not function(*args), name

    def __enter__(self):
        self.library, self.input = ctypes.CDLL(_core.__file__), ctypes.c_void_p()
        wide, patterns = ctypes.c_int64, (ctypes.c_char_p * 1)(b"[abc]")
        self.call("open", patterns, 1, 2, wide(0), ctypes.byref(self.input))
        self.call("shard", self.input, wide(2), wide(1))
        self.call("shuffle", self.input, wide(300), wide(5))
        self.call("batch", self.input, wide(4), True)
        self.call("parse", self.input, ctypes.byref(self.Feature(b"id", 4, 1, None)), 1)
        return self

    def __exit__(self, *_):
        self.library.stk_input_close(self.input)

    def next(self):
        tensors = ctypes.POINTER(self.Tensor)()
        self.call("next", self.input, ctypes.byref(tensors))
        return tensors[0].data[:4]

    def save(self):
        state = self.Bytes()
        self.call("save", self.input, ctypes.byref(state))
        return state.data[: state.size]

    def restore(self, state):
        self.call("restore", self.input, self.Bytes(ctypes.create_string_buffer(state), len(state)))


def program(x):
    q, _ = jnp.linalg.qr(x)
    return jax.lax.fori_loop(0, 3, lambda _, y: jnp.tanh(y @ x), jnp.sort(abs(q)))


MATRIX = np.float32([[2, 1, 0], [-1, 1, 0.5], [0, 0.25, -1]])


def first_state():
    shapes = {"filter": (3, 3, 3, 19), "depthwise": (3, 3, 1, 19), "query": (19, 19)}
    shapes |= {"positions": (9, 19), "out": (19, 5)}
    weights = {
        name: np.sin(np.arange(np.prod(shape), dtype="f") ** 1.5).reshape(shape) / 4
        for name, shape in shapes.items()
    }
    return {"weights": weights, "key": jax.random.key(0), "count": 0}


def step(state, batch):
    """A little of a CNN and of a transformer, since `make test-arm` runs this too."""
    ids, images = batch
    key, dropout = jax.random.split(state["key"])

    def convolve(x, weights, groups):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, layout, groups)

    def loss(weights):
        x = convolve(jax.nn.gelu(convolve(images, weights["filter"], 1)), weights["depthwise"], 19)
        x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x = jax.nn.standardize(x.reshape(4, 9, 19) + weights["positions"][::-1])
        x = jax.nn.softmax(jnp.einsum("bqd,de,bke->bqk", x, weights["query"], x) / 4) @ x
        x = jnp.where(jax.random.bernoulli(dropout, 0.9, x.shape), jnp.tanh(x), 0)
        scores = jax.nn.log_softmax(x.mean(1) @ weights["out"])
        return -jnp.take_along_axis(scores, ids[:, None] % 5, 1).mean()

    value, gradients = jax.value_and_grad(loss)(state["weights"])
    weights = jax.tree.map(lambda w, g: w - 0.1 * g, state["weights"], gradients)
    return {"weights": weights, "key": key, "count": state["count"] + 1}, value


def write_step():
    """A checkpoint after 12 steps, and XLA:CPU's losses for 24."""
    for number, name in enumerate(["step-records-0", "step-records-1"]):
        with tf.io.TFRecordWriter(name, "GZIP") as writer:
            for record in tf.data.TFRecordDataset("b").skip(20 * number).take(20):
                writer.write(record)
    dataset, state = training("step-records-*", 16), first_state()
    stoker.save_step("step", step, state, dataset)
    command = [ROOT / "build/dev/bin/stoker", "run", "step", "--steps=12", "--state=checkpoint"]
    subprocess.run(command, check=True)
    with open("step-losses.txt", "w") as losses:
        for batch in itertools.islice(dataset.as_numpy_iterator(), 24):
            state, loss = jax.jit(step)(state, batch)
            print(f"{loss:.7f}", file=losses)
            if state["count"] == 12:
                trained = plain(state["weights"]["out"][0])
    return trained


TOKENS = np.int32([[1, 4, 2], [0, 3, 3]])


def write_model():
    import keras

    from stoker import layers, pipelining

    stack = [keras.Input((3,), dtype="int32"), layers.Embedding(5, 4), layers.GroupNormalization(2)]
    stack += [layers.LSTM(4, return_sequences=True), layers.InstanceNormalization()]
    stack += [layers.Dropout(0.5), pipelining.RecomputationCheckpoint()]
    stack += [layers.LayerNormalization(), layers.GRU(2)]
    model = keras.Sequential(stack)
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(0, 0.7, weight.shape) for weight in model.get_weights()])
    model.save("whole.keras")
    with (
        zipfile.ZipFile("whole.keras") as whole,
        zipfile.ZipFile("model.keras", "w", zipfile.ZIP_DEFLATED) as small,
    ):
        for name in whole.namelist():
            small.writestr(name, whole.read(name))
    return plain(model.predict(TOKENS, verbose=0))


def write_states():
    expected = {}
    for name, (build, count) in ITERATORS.items():
        iterator = build().as_numpy_iterator()
        next(itertools.islice(iterator, count - 1, None))
        Path(f"{name}.state").write_bytes(iterator.get_state())
        expected[name] = following(iterator)
    with stoker.InfeedQueue(summarised()) as infeed:
        for _ in range(5):
            infeed.dequeue()
        Path("infeed.state").write_bytes(infeed.get_state())
        expected["infeed"] = plain(infeed.dequeue())
    with CInput() as c_input:
        for _ in range(700):
            c_input.next()
        Path("c_input.state").write_bytes(c_input.save())
        expected["c_input"] = c_input.next()
    return expected


def serialized(compiled):
    """JAX's own header, which is of its version, and our file."""
    both = compiled.runtime_executable().serialize()
    return both[: both.index(b"STKEXEC")], both[both.index(b"STKEXEC") :]


def write_programs():
    with jax.default_device(jax.devices("stoker")[0]):
        with stoker.config.applied({"flags.executable_cache_path": "cache"}):
            jitted = jax.jit(program, compiler_options={"stoker_tiles": 2})
            compiled = jitted.lower(MATRIX).compile()
        Path("serialized.stoker").write_bytes(serialized(compiled)[1])
        with stoker.profile("profiles") as recording:
            for _ in range(3):
                compiled(MATRIX).block_until_ready()
    shutil.copy(recording.path, "run.profile")
    shutil.copy(*Path("cache").iterdir(), "cached.stoker")


def write_all(folder):
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    jax.config.update("jax_traceback_in_locations_limit", 1)
    write_inputs()
    expected = write_states() | {"cache": plain(list(cached().as_numpy_iterator()))}
    expected |= {"checkpoint": write_step(), "model": write_model()}
    write_programs()
    stoker.nn.HostEmbedding.create((3, 2), path="embedding.npy", initializer=MATRIX[:, :2])
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    left_out = shutil.ignore_patterns("[abc]", "cache", "profiles", "whole.*", "partial*", ".*")
    shutil.copytree(".", folder, ignore=left_out)


if __name__ == "__main__":
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        write_all(SAMPLES / release)
