"""What a profile holds, and the ways to record one. No test depends on how long things take."""

import json
import os
import subprocess
import sys
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from profiles import report, sites

import stoker
import stoker.tf as tf
from stoker import errors, ipu


@pytest.fixture(autouse=True)
def on_device():
    with jax.default_device(jax.devices("stoker")[0]):
        yield


def layer(x, weights):
    return jnp.tanh(x @ weights)


X, WEIGHTS = np.ones((96, 40), "f"), np.ones((40, 24), "f")


def programs(folder):
    return [json.loads(path.read_text())["program"] for path in folder.glob("tf_*/framework.json")]


def test_steps_copies_and_programs(tmp_path):
    step = jax.jit(layer)
    expected = np.asarray(step(X, WEIGHTS))
    with stoker.profile(tmp_path / "a" / "b") as recording:
        results = [step(X, WEIGHTS) for _ in range(5)]
        jax.jit(jnp.negative)(results[0])
    np.testing.assert_array_equal(results[-1], expected)
    assert sorted(programs(tmp_path / "a/b")) == ["jit_layer", "jit_negative"]
    steps = report(recording.path, "--program", "jit_layer")["steps"]
    (product,) = (step for step in steps if step["name"] == "product 96x40x24")
    assert (product["runs"], product["flops"]) == (5, 2 * 96 * 40 * 24)
    assert product["bytes"] >= X.nbytes
    assert f"test_recording.py:{layer.__code__.co_firstlineno + 1}:" in product["source"]
    (copy,) = sites(recording.path, "copy")
    assert (copy.name, copy.amount) == ("StreamCopyMid", 5 * (X.nbytes + WEIGHTS.nbytes))
    assert (
        sites(recording.path, "step")[0].live_bytes >= X.nbytes + WEIGHTS.nbytes + expected.nbytes
    )


def test_input_stages_in_the_profile_and_the_trace(tmp_path):
    name = 'a"b\\c\td\n</script>é'
    dataset = tf.data.Dataset.range(100).map(lambda x: x * 2, name=name).batch(10).prefetch(2)
    with stoker.profile(tmp_path) as recording:
        for _ in range(2):
            assert len(list(dataset)) == 10
    # Pipelines of other tests may still be reading ahead, so ours is traced back from its end.
    every, stages = [None, *sites(recording.path)], {}
    mapped = next(site for site in every[1:] if "</script>" in site.name)
    stages["range"], stages["map"] = every[mapped.parent], mapped
    for kind, before in (("batch", "map"), ("prefetch", "batch")):
        stages[kind] = next(site for site in every[1:] if every[site.parent] is stages[before])
    assert [stages[kind].count for kind in ("range", "batch", "prefetch")] == [200, 20, 20]
    assert stages["batch"].amount == 200 * 8
    assert "</script>é" in stages["map"].name
    events = json.loads(recording.path.with_suffix(".trace.json").read_text())["traceEvents"]
    assert stages["map"].name in {event["name"] for event in events if event["ph"] == "X"}
    assert "blocks ready" in {event["name"] for event in events if event["ph"] == "C"}


def test_a_loop_on_an_infeed(tmp_path):
    batches = tf.data.Dataset.from_tensors(X).repeat()
    with stoker.profile(tmp_path) as recording:
        infeed = stoker.InfeedQueue(batches)
        run = jax.jit(
            lambda w: stoker.loops.repeat(50, lambda w, x: w + x.T @ (x @ w), [w], infeed)
        )
        stoker.Strategy().run(run, [WEIGHTS * 0])
    counts = {site.name: site.count for site in sites(recording.path, "step")}
    assert counts["product 96x40x24"] == 50
    assert [count for name, count in counts.items() if "infeed" in name] == [50]
    assert "elements prefetched" in {site.name for site in sites(recording.path, "queue")}


def test_misuse_loses_nothing(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(errors.OpError, match="cannot write profiles in"):
        stoker.profile(tmp_path / "file").__enter__()
    with pytest.raises(KeyError), stoker.profile(tmp_path) as first:
        raise KeyError
    with stoker.profile(tmp_path) as second:
        with pytest.raises(errors.FailedPreconditionError, match="already being recorded"):
            stoker.profile(tmp_path).__enter__()
        jax.device_put(X)
    assert [len(sites(each.path, "copy")) for each in (first, second)] == [0, 1]
    assert report(tmp_path)["page"] == str(second.path.with_suffix(".html"))


@pytest.mark.parametrize("by_engine_options", [False, True])
def test_the_environment(tmp_path, by_engine_options):
    folder = tmp_path / "it's here"
    script = "import stoker.ipu, stoker.data as d; list(d.Dataset.range(7))"
    engine = json.dumps({"autoReport.all": "true", "autoReport.directory": str(folder)})
    flags = {"STOKER_FLAGS": f'--profile_directory="{folder}"'}
    environment = {"POPLAR_ENGINE_OPTIONS": engine} if by_engine_options else flags
    subprocess.run(
        [sys.executable, "-Werror", "-c", script], env=os.environ | environment, check=True
    )
    (path,) = folder.glob("*.profile")
    assert ("range", 7) in [(site.name, site.count) for site in sites(path, "stage")]


def test_the_ipu_configuration(tmp_path):
    with pytest.warns(DeprecationWarning, match="IPUConfig"):
        config = ipu.utils.create_ipu_config(profiling=True, report_directory=str(tmp_path))
    config.configure_ipu_system()
    jax.jit(layer)(X, WEIGHTS)
    ipu.config.reset_ipu_configuration()
    assert programs(tmp_path) == ["jit_layer"]
    config.compilation_poplar_options = {"autoReport.all": "yes"}
    with pytest.raises(ValueError, match="must be 'true' or 'false'"):
        config.configure_ipu_system()


def test_the_keras_callback(tmp_path):
    import keras

    model = keras.Sequential([keras.Input((40,)), keras.layers.Dense(24)])
    model.compile("sgd", "mse")
    batches = tf.data.Dataset.from_tensors((X, X @ WEIGHTS)).repeat(4)
    whole, one = stoker.ProfileCallback(tmp_path), stoker.ProfileCallback(tmp_path, epoch=1)
    for callback, steps in ((whole, 12), (one, 4)):
        model.fit(batches, epochs=3, verbose=0, shuffle=False, callbacks=[callback])
        forward = [site for site in sites(callback.path, "step") if site.name == "product 96x40x24"]
        assert sum(site.count for site in forward) == steps


def test_jax_traces_hold_the_device_events(tmp_path):
    step = jax.jit(layer)
    step(X, WEIGHTS)
    with jax.profiler.trace(tmp_path):
        step(X, WEIGHTS)
    (path,) = tmp_path.glob("**/*.xplane.pb")
    (plane,) = (
        p for p in jax.profiler.ProfileData.from_file(str(path)).planes if "stoker" in p.name
    )
    assert "jit_layer" in {event.name for line in plane.lines for event in line.events}


def test_xprof_reads_the_device_events(tmp_path):
    pytest.importorskip("xprof")
    step = jax.jit(layer)
    step(X, WEIGHTS)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(tmp_path, profiler_options=options), stoker.profile(tmp_path):
        step(X, WEIGHTS)
    (path,) = tmp_path.glob("**/*.xplane.pb")
    # In a process of its own, since it links the same libraries as TensorFlow.
    script = (
        "import sys; from xprof.convert import raw_to_tool_data as r;"
        "print(r.xspace_to_tool_data([sys.argv[1]], 'trace_viewer', {})[0])"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    events = json.loads(done.stdout)["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e.get("name") == "process_name"}
    products = [event for event in events if event.get("name") == "product 96x40x24"]
    (run,) = (event for event in events if event.get("name") == "jit_layer")
    call = next(event for event in events if event.get("name") == "PjitFunction(layer)")
    assert "stoker" in names[products[0]["pid"]]
    assert "test_recording.py" in products[0]["args"]["source"]
    assert abs(run["ts"] - call["ts"]) < 600e6  # on the host's clock, not decades from it


def test_pipeline_stages_and_their_steps(tmp_path):
    import optax

    with warnings.catch_warnings(action="ignore"):  # of more units than cores
        stoker.Config({"auto_select_units": 2}).apply()
    optimizer = optax.sgd(0.1)
    infeed = stoker.InfeedQueue(tf.data.Dataset.from_tensors(X).repeat())

    def train(weights, state):
        return stoker.pipelining.pipeline(
            [lambda w, x: layer(x, w), lambda _, hidden: hidden.mean()],
            gradient_accumulation_count=4,
            repeat_count=2,
            parameters=weights,
            optimizer=optimizer,
            optimizer_state=state,
            infeed_queue=infeed,
        )

    with stoker.profile(tmp_path) as recording:
        stoker.Strategy().run(train, [WEIGHTS, optimizer.init(WEIGHTS)])
    assert {site.name: site.count for site in sites(recording.path, "step")}[
        "product 96x40x24"
    ] == 8
    assert 8 in [site.count for site in sites(recording.path, "other")]
    assert "pipeline" in [site.name for site in sites(recording.path, "control")]


@pytest.mark.parametrize(
    ("function", "shape", "dtype", "cause"),
    [
        (
            lambda z: z**z,
            (200_000,),
            "c8",
            "no fast path, chiefly in evaluate power in complex64 at ",
        ),
        (lambda x: jnp.sin(x * x[:, :1]).sum(0), (2_000_000, 3), "f4", "last axis is too short"),
        (jnp.sort, (500_000,), "f4", "with idle tiles"),
    ],
)
def test_the_verdict_names_why_a_program_is_slow(tmp_path, function, shape, dtype, cause):
    x = jnp.asarray(np.random.default_rng(0).random(shape).astype(dtype))
    slow = jax.jit(function)
    slow(x).block_until_ready()
    with stoker.profile(tmp_path) as recording:
        for _ in range(2):
            slow(x).block_until_ready()
    alone = "idle" in cause and len(os.sched_getaffinity(0)) == 1
    assert cause in report(recording.path)["verdict"] or alone


def test_steps_name_the_layer_and_not_its_wrapper(tmp_path):
    import keras

    model = keras.Sequential([keras.Input((40,)), keras.layers.Dense(24, name="head")])
    model.compile("sgd", "mse")
    with stoker.profile(tmp_path) as recording:
        model.train_on_batch(X, X[:, :24])
    sources = [site.detail for site in sites(recording.path, "step") if "product" in site.name]
    assert sources
    assert all(source.endswith("head") and "keras" not in source for source in sources), sources


def test_the_remedy_for_tensorflows_reading(tmp_path):
    import tensorflow

    def slow(x):
        time.sleep(0.05)
        return x

    def read(x):
        return tensorflow.ensure_shape(tensorflow.numpy_function(slow, [x], x.dtype), ())

    @tensorflow.function
    def take(iterator):
        return next(iterator) + next(iterator)

    strategy, iterator = stoker.Strategy(), iter(tensorflow.data.Dataset.range(99).map(read))
    strategy.run(take, [iterator])
    with stoker.profile(tmp_path) as recording:
        for _ in range(5):
            strategy.run(take, [iterator])
    found = report(recording.path)
    assert (found["bound"], "TensorFlow's tf.data" in found["verdict"]) == ("reading", True)
    assert "import stoker.tf" in found["remedies"][0]
