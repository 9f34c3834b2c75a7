"""What each release stored still opens, and means the same. samples_test.c trains the steps."""

import json
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
import samples

import stoker

COMMAND = samples.ROOT / "build/dev/bin/stoker"


@pytest.fixture(scope="module", params=sorted(path.name for path in samples.SAMPLES.glob("*[0-9]")))
def expected(request, tmp_path_factory):
    """Works in a copy of a release's folder, and gives what that release read from it."""
    folder = shutil.copytree(samples.SAMPLES / request.param, tmp_path_factory.mktemp("old") / "at")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        samples.write_inputs()
        yield json.loads(Path("expected.json").read_text())


def assert_same(found, wanted):
    """Integers and text exactly, and floats as closely as two CPUs agree."""
    found = samples.plain(found)
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert a == (pytest.approx(b, rel=1e-4, abs=1e-5) if isinstance(b, float) else b)


@pytest.mark.parametrize("name", samples.ITERATORS)
def test_an_iterator_resumes(expected, name):
    iterator = samples.ITERATORS[name][0]().as_numpy_iterator()
    iterator.set_state(Path(f"{name}.state").read_bytes())
    assert_same(samples.following(iterator), expected[name])


def test_an_infeed_resumes(expected):
    with stoker.InfeedQueue(samples.summarised()) as infeed:
        infeed.set_state(Path("infeed.state").read_bytes())
        assert_same(infeed.dequeue(), expected["infeed"])


def test_an_input_of_the_c_api_resumes(expected):
    with samples.CInput() as c_input:
        c_input.restore(Path("c_input.state").read_bytes())
        assert c_input.next() == expected["c_input"]


def test_a_cache_is_served_without_its_source(expected, tmp_path, monkeypatch):
    for path in Path().glob("rows-*"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in Path().glob("rows-*")}
    assert_same(list(samples.cached().as_numpy_iterator()), expected["cache"])
    assert {path: path.read_bytes() for path in Path().glob("rows-*")} == before


@pytest.mark.parametrize("name", ["cached.stoker", "serialized.stoker"])
def test_a_program_runs(expected, name):
    device = jax.devices("stoker")[0]
    matrix = jax.device_put(samples.MATRIX, device)
    header, _ = samples.serialized(jax.jit(jax.lax.neg).lower(matrix).compile())
    loaded = device.client.deserialize_executable(header + Path(name).read_bytes(), [device])
    [result] = loaded.execute([matrix])
    with jax.default_device(jax.devices("cpu")[0]):
        assert_same(result, samples.plain(jax.jit(samples.program)(samples.MATRIX)))
    assert b"jit_program" in subprocess.check_output([COMMAND, "explain", name])


def test_a_step_and_a_checkpoint_give_their_states(expected):
    first = samples.first_state()
    assert_same(
        stoker.load_state("step", first)["weights"]["out"], first["weights"]["out"].tolist()
    )
    trained = stoker.load_state("checkpoint", first)
    assert trained["count"] == 12
    assert_same(trained["weights"]["out"][0], expected["checkpoint"])


def test_a_profile_is_reported(expected):
    report = json.loads(subprocess.check_output([COMMAND, "report", "--json", "run.profile"]))
    steps = {step["name"]: step["runs"] for step in report["steps"]}
    assert steps["evaluate sort"] == steps["while"] == 3
    lines = (line.split("\t") for line in Path("run.profile").read_text().splitlines())
    [nanoseconds] = (int(line[6]) for line in lines if line[:2] == ["site", "program"])
    assert report["seconds"]["compute"] == pytest.approx(nanoseconds / 1e9)


def test_a_host_embedding_opens(expected):
    with jax.default_device(jax.devices("stoker")[0]):
        rows = stoker.nn.HostEmbedding.open("embedding.npy").lookup(np.int32([2, 0]))
    assert_same(rows, samples.MATRIX[[2, 0], :2].tolist())


def test_a_keras_model_with_our_layers_loads(expected):
    import keras

    assert stoker.layers.LSTM
    assert stoker.pipelining.RecomputationCheckpoint
    with stoker.Strategy().scope():
        model = keras.saving.load_model("model.keras")
        assert_same(model.predict(samples.TOKENS, verbose=0), expected["model"])
