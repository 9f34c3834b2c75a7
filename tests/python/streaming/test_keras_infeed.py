"""Keras through infeeds, against Keras's own loop on XLA:CPU."""

import jax
import numpy as np
import pytest

import stoker
from stoker import errors
from stoker._device import feed
from stoker.data import Dataset, TFRecordDataset

keras = pytest.importorskip("keras")

rng = np.random.default_rng(0)
X = {"wide": rng.standard_normal((53, 6)), "bytes": rng.integers(0, 3, (53, 2), np.uint8)}
Y = rng.integers(0, 3, 53)


def make_model(steps=1):
    wide, small = keras.Input((6,), name="wide"), keras.Input((2,), dtype="uint8", name="bytes")
    joined = keras.ops.concatenate([wide, keras.ops.cast(small, "float32")], 1)
    kernel = keras.initializers.Constant(np.linspace(-1, 1, 24).reshape(8, 3))
    dense = keras.layers.Dense(3, "softmax", kernel_initializer=kernel)
    model = keras.Model({"wide": wide, "bytes": small}, dense(joined))
    loss = "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.SGD(0.1), loss, metrics=["accuracy"], steps_per_execution=steps)
    return model


def journey(model, data, **options):
    history = model.fit(data, epochs=2, validation_data=data, verbose=0, **options).history
    return history, model.get_weights(), model.predict(data, verbose=0)


def assert_same(got, wanted):
    for ours, theirs in zip(*map(keras.tree.flatten, (got, wanted)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


@pytest.fixture
def feeds(monkeypatch):
    """The depth of each infeed that starts."""
    depths = []
    start = feed.Feed.start
    monkeypatch.setattr(feed.Feed, "start", lambda f, *a: (depths.append(f.depth), start(f, *a)))
    return depths


@pytest.fixture(scope="module")
def expected():
    return journey(make_model(), Dataset.from_tensor_slices((X, Y)).batch(8))


@pytest.mark.parametrize("steps", [1, 4])
def test_fit_evaluate_and_predict_with_a_short_last_batch(steps, expected, feeds):
    ends = []
    with stoker.Strategy(prefetch_depth=5).scope():
        model = make_model(steps)
    note = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: ends.append(step))
    data = Dataset.from_tensor_slices((X, Y)).batch(8)
    assert_same(journey(model, data, callbacks=[note], prefetch_depth=9), expected)
    assert model.weights[0].value.device.platform == "stoker"
    assert sorted(ends) == sorted(2 * list(range(steps - 1, 6 + steps, steps)))
    assert feeds == [9, 9, 9, 9, 5]


def test_an_endless_dataset_carries_on_between_epochs():
    data = Dataset.from_tensor_slices((X, Y)).repeat().batch(8)
    options = {"epochs": 3, "steps_per_epoch": 4, "verbose": 0}
    wanted = make_model().fit(data, **options).history
    with stoker.Strategy().scope():
        assert_same(make_model(2).fit(data, **options).history, wanted)


def test_arrays_take_the_usual_path_on_the_device(expected, feeds):
    with stoker.Strategy().scope():
        model = make_model()
        model.fit(X, Y, 8, epochs=2, shuffle=False, verbose=0)
    assert_same(model.get_weights(), expected[1])
    assert not feeds
    with pytest.raises(ValueError, match="on the stoker device"):
        make_model().fit(X, Y, prefetch_depth=2)


def test_options_of_infeeds_warn_where_there_is_none():
    with stoker.Strategy().scope():
        model = make_model()
    with pytest.warns(UserWarning, match="prefetch_depth has no effect"):
        model.predict(X, verbose=0, prefetch_depth=2)
    with (
        stoker.config.applied({"flags.null_data_feed": True}),
        pytest.warns(UserWarning, match="synthetic data has no effect"),
    ):
        model.predict(X, verbose=0)


def test_a_file_of_unknown_length_and_then_a_damaged_one(tmp_path):
    path = tmp_path / "data"
    stoker.io.write_examples(path, {"x": np.ones((20, 1)), "y": np.ones((20, 1))})
    spec = dict.fromkeys("xy", stoker.io.FixedLenFeature((1,), np.float32))
    rows = TFRecordDataset(path).batch(2).map(lambda batch: stoker.io.parse_example(batch, spec))
    data = rows.map(lambda row: (row["x"], row["y"]))
    with stoker.Strategy().scope():
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse", steps_per_execution=4)
        model.fit(data, epochs=2, verbose=0)
        assert model.optimizer.iterations == 20
        whole = path.read_bytes()
        for records, iterations in ((13, 26), (0, 26)):
            path.write_bytes(whole[: len(whole) // 20 * records + 15])
            for method in (model.fit, model.evaluate):
                with pytest.raises(errors.DataLossError, match=f"record {records}"):
                    method(data, verbose=0)
            assert model.optimizer.iterations == iterations
            assert np.isfinite(model.get_weights()[0]).all()


@pytest.mark.parametrize("steps", [1, 3])
def test_pre_compiling_goes_through_the_dataset(steps, tmp_path):
    options = {
        "device_connection.type": "pre_compile",
        "flags.executable_cache_path": str(tmp_path),
    }
    with stoker.config.applied(options), stoker.Strategy().scope():
        data = Dataset.from_tensor_slices((X, Y)).batch(8)
        assert make_model(steps).predict(data, verbose=0).tolist() == [[0, 0, 0]] * 53


def test_synthetic_data_needs_an_end():
    data = Dataset.from_tensor_slices((X, Y)).batch(8)
    with stoker.config.applied({"flags.null_data_feed": True}), stoker.Strategy().scope():
        model = make_model(2)
        np.testing.assert_allclose(model.predict(data, verbose=0), np.full((56, 3), 1 / 3), 1e-6)
        with pytest.raises(ValueError, match="number of steps"):
            model.predict(data.repeat(), verbose=0)


def test_another_backend_is_refused_in_a_scope(monkeypatch):
    model = make_model()
    monkeypatch.setattr(keras.config, "backend", lambda: "torch")
    with stoker.Strategy().scope(), pytest.raises(RuntimeError, match="KERAS_BACKEND=jax"):
        model.predict(X, verbose=0)


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
@pytest.mark.parametrize("platform", ["stoker", "cpu"])
@pytest.mark.parametrize("validates", [False, True])
def test_an_epoch_without_a_step_logs_no_loss_of_its_own(platform, validates):
    rows = np.ones((6, 1), "f4")
    dataset = stoker.data.Dataset.from_tensor_slices((rows, rows)).batch(2)
    dataset = dataset.filter(lambda x, y: True)
    with jax.default_device(jax.devices(platform)[0]):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, None, False, "zeros")])
        model.compile("sgd", "mse")
        validation = {"validation_data": dataset, "validation_steps": 3} if validates else {}
        history = model.fit(dataset, epochs=3, steps_per_epoch=3, verbose=0, **validation).history
    first, second, third = history["loss"]
    assert first == second > third > 0
    assert all(history.get("val_loss", []))
