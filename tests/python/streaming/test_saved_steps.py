"""`stoker run` and the C API train as the same step does on XLA:CPU."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stoker
import stoker.tf as tf
from stoker import errors
from stoker.data import Dataset, TFRecordDataset

PROJECT = Path(__file__).resolve().parents[3]
BUILD = PROJECT / "build/dev"
COMMAND = [BUILD / "bin/stoker", "run"]
SPEC = {
    "x": stoker.io.FixedLenFeature((3,), np.float32),
    "y": stoker.io.FixedLenFeature((), np.int64),
}

pytestmark = pytest.mark.skipif(not COMMAND[0].exists(), reason="needs `make build`")


def first_state():
    return {"w": np.ones(3, "f"), "key": jax.random.key(0), "count": 0}


def step(state, batch):
    key, noise = jax.random.split(state["key"])

    def loss(w):
        return jnp.mean((batch["x"] @ w - batch["y"] + jax.random.uniform(noise)) ** 2)

    value, gradient = jax.value_and_grad(loss)(state["w"])
    moved = {"w": state["w"] - 0.05 * gradient, "key": key, "count": state["count"] + 1}
    return moved, {"loss": value, 'a "label"': batch["y"][0]}


def write(path, rows, shards=2):
    x = np.random.default_rng(rows).standard_normal((rows, 3))
    return stoker.io.write_examples(path, {"x": x, "y": np.arange(rows) % 5}, shards=shards)


def batches(files):
    records = Dataset.from_tensor_slices(files).interleave(TFRecordDataset).shuffle(16, seed=1)
    return records.batch(4, True).map(lambda rows: stoker.io.parse_example(rows, SPEC))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The step's path, and the files of its dataset: 10 batches."""
    folder = tmp_path_factory.mktemp("saved")
    files = write(folder / "train", 42)
    stoker.save_step(folder / "step", step, first_state(), batches(files))
    return folder / "step", files


def run(*words, code=0):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=60)
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


def test_training_matches_xla_and_resumes_to_the_same_bits(saved, tmp_path):
    path, files = saved
    dataset, state, losses = batches(files), first_state(), []
    for _ in range(3):
        for batch in dataset.as_numpy_iterator():
            state, metrics = jax.jit(step)(state, batch)
            losses.append(metrics["loss"])
    lines = run(path, "--epochs", 3, "--state", tmp_path / "whole", "--json").splitlines()
    logs = [json.loads(line) for line in lines]
    assert [(log["epoch"], log["step"]) for log in logs] == [(1, 10), (2, 20), (3, 30)]
    assert list(logs[0]["metrics"]) == ["loss", 'a "label"']
    means = np.reshape(losses, (3, 10)).mean(1)
    np.testing.assert_allclose([log["metrics"]["loss"] for log in logs], means, rtol=1e-4)
    whole = stoker.load_state(tmp_path / "whole", first_state())
    np.testing.assert_allclose(whole["w"], state["w"], rtol=1e-4)
    assert whole["key"] == state["key"]

    for limit in (["--steps", 7], ["--steps", 10], ["--epochs", 2], ["--steps", 21], ["-e", 3]):
        run(path, *limit, "--state", tmp_path / "parts")
    assert run(path, "--epochs", 3, "--state", tmp_path / "parts") == ""
    parts = stoker.load_state(tmp_path / "parts", first_state())
    assert (parts["w"].tolist(), parts["count"]) == (whole["w"].tolist(), 30)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_a_state_that_resumes(saved, tmp_path, number):
    words = [saved[0], "--state", tmp_path / "state"]
    endless = [*COMMAND, *words, "--epochs=1000000000", "--save-every=3"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=60)
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    steps = stoker.load_state(tmp_path / "state", first_state())["count"] + 5
    assert steps >= 14
    run(*words, "--steps", steps)
    run(saved[0], "--state", tmp_path / "direct", "--steps", steps)
    states = [stoker.load_state(tmp_path / name, first_state()) for name in ("state", "direct")]
    assert states[0]["w"].tolist() == states[1]["w"].tolist()


def test_other_files_and_a_damaged_record(saved, tmp_path):
    write(tmp_path / "other", 24, shards=3)
    assert "step 6 " in run(saved[0], "--files", tmp_path / "other-*")
    assert "no files match" in run(saved[0], "--files", tmp_path / "none-*", code=1)
    write(tmp_path / "few", 2)
    assert "no element" in run(saved[0], "--files", tmp_path / "few-*", "--steps=1", code=1)
    [cut] = write(tmp_path / "cut", 80, shards=1)
    os.truncate(cut, os.path.getsize(cut) - 3)
    assert "record 79" in run(saved[0], "--files", cut, "--state", tmp_path / "state", code=1)
    assert stoker.load_state(tmp_path / "state", first_state())["count"] >= 15


def test_wrong_files_are_refused_and_left_alone(saved, tmp_path):
    path, files = saved
    state = tmp_path / "state"
    run(path, "--steps=2", "--state", state)
    assert "not a saved step" in run(state, code=1)
    assert "not a checkpoint" in run(path, "--state", path, code=1)
    assert "different pipeline" in run(path, "--state", state, "--files", files[0], code=1)
    stoker.save_step(tmp_path / "other", lambda n, _: (n + 1, None), 0, batches(files))
    assert "other shapes" in run(tmp_path / "other", "--state", state, code=1)
    with pytest.raises(ValueError, match="holds"):
        stoker.load_state(state, 0)
    damaged = state.read_bytes()[:-1]
    state.write_bytes(damaged)
    assert str(state) in run(path, "--state", state, code=1)
    assert state.read_bytes() == damaged
    with pytest.raises(errors.DataLossError):
        stoker.load_state(state, first_state())
    assert "needs --state" in run(path, "--save-every=1", code=2)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "little")


def test_a_state_that_is_damaged_under_its_checksum_is_refused_or_loads(saved, tmp_path):
    state, like, rng = tmp_path / "state", first_state(), np.random.default_rng(0)
    run(saved[0], "--steps=1", "--state", state)
    whole, messages = state.read_bytes()[:-4], []
    size_at = whole.rindex(b"state") - 8
    shorter = whole[:size_at] + bytes([whole[size_at] - 1]) + whole[size_at + 1 : -1]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :]
        for at in rng.integers(len(whole), size=100)
    ]
    for damaged in [shorter, *flipped]:
        state.write_bytes(damaged + crc32c(damaged))
        try:
            assert stoker.load_state(state, like)["w"].shape == (3,)
        except (errors.OpError, ValueError) as error:
            messages.append(str(error))
    assert "its state is malformed" in messages[0]
    assert 5 < len(messages) < 100
    assert all(str(state) in message or "no section" in message for message in messages)


def test_what_cannot_be_saved(tmp_path):
    def save(step, dataset=None):
        stoker.save_step(tmp_path / "step", step, np.float32(0), dataset or Dataset.range(3))

    with pytest.raises(TypeError, match="a pair"):
        save(lambda state, _: state)
    with pytest.raises(TypeError, match=r"returns \['int32\[\]'\]"):
        save(lambda _, x: (x, None))
    with pytest.raises(TypeError, match="scalar"):
        save(lambda state, _: (state, jnp.ones(2)))
    with pytest.raises(ValueError, match="queues or callbacks"):
        save(lambda state, x: (state, stoker.OutfeedQueue().enqueue(x)))
    generated = Dataset.from_generator(list, output_signature=stoker.ops.TensorSpec((), np.int32))
    with pytest.raises(errors.InvalidArgumentError, match="calls Python"):
        save(lambda state, _: (state, None), generated)
    assert not list(tmp_path.iterdir())


def test_the_examples_learn(tmp_path):
    def accuracy_after(*command):
        last_line = subprocess.check_output(command, text=True).splitlines()[-1].split()
        return int(last_line[1]), float(last_line[last_line.index("accuracy") + 1])

    assert accuracy_after(sys.executable, PROJECT / "examples/infeed_loop.py", tmp_path)[1] > 0.9
    program = BUILD / "train_step"
    for epochs in (1, 3):
        done, accuracy = accuracy_after(
            program, tmp_path / "model.step", tmp_path / "s", str(epochs)
        )
        assert done == epochs
    assert accuracy > 0.9


def test_a_saved_dataset_gives_the_same_elements(tmp_path):
    def change(x):
        doubled = tf.cond(x % 3 == 0, lambda: 2 * x, lambda: -x)
        return tf.cast(doubled, tf.float32) + tf.random.uniform((), seed=3)

    numbers = Dataset.range(40).filter(lambda x: x != 7).map(change).cache().shuffle(9, seed=2)
    dataset = Dataset.zip(numbers, Dataset.from_tensor_slices(np.arange(30, dtype="f")))
    stoker.save_step(tmp_path / "step", lambda n, x: (n, x[0] + x[1]), 0, dataset)
    logs = run(tmp_path / "step", "--log-every=1", "--json").splitlines()
    expected = [a + b for a, b in dataset.as_numpy_iterator()]
    np.testing.assert_allclose([json.loads(log)["metrics"]["loss"] for log in logs], expected, 1e-6)


def test_a_step_saved_for_another_cpu_s_kernels_trains(tmp_path):
    script = f"""if True:
        import stoker
        data = stoker.data.Dataset.range(3)
        stoker.save_step({str(tmp_path / "step")!r}, lambda n, x: (n + x, n), 0, data)
    """
    other = "avx2" if os.uname().machine == "aarch64" else "neon"
    flags = {"STOKER_FLAGS": f"--compiler.kernels={other}"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | flags, check=True)
    done = subprocess.run([*COMMAND, tmp_path / "step"], capture_output=True, text=True, check=True)
    assert "step 3 " in done.stdout
    assert "other kernels" in done.stderr
