import pytest


@pytest.mark.parametrize("imports", ["keras, stoker.tf as tf", "stoker.tf as tf, keras"])
def test_keras_fits_evaluates_and_predicts_without_tensorflow(run_python, imports):
    output = run_python(f"""
        import os, sys, warnings, numpy as np
        os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")
        sys.modules["tensorflow"] = None
        import {imports}
        warnings.simplefilter("error", UserWarning)
        x = np.random.default_rng(0).standard_normal((100, 2), "f")
        paths = tf.io.write_examples("set", dict(x=x, y=x[:, 0] > 0))
        spec = dict(x=tf.io.FixedLenFeature([2], tf.float32), y=tf.io.FixedLenFeature([], tf.int64))
        data = tf.data.TFRecordDataset(paths).batch(20)
        data = data.map(lambda records: tuple(tf.io.parse_example(records, spec).values()))
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        history = model.fit(data, epochs=3, validation_data=data).history
        model.fit(data.repeat(), epochs=2, steps_per_epoch=7, class_weight={{1: 2.0}}, verbose=0)
        assert int(model.optimizer.iterations) == 3 * 5 + 2 * 7
        assert history["val_loss"][-1] < history["loss"][0]
        np.testing.assert_allclose(model.predict(data), model(x), atol=1e-5)
        assert np.isclose(model.evaluate(data), np.mean((model(x)[:, 0] - (x[:, 0] > 0)) ** 2))
    """)
    assert "Epoch 3/3" in output
    assert "5/5" in output


@pytest.mark.parametrize("backend", ["tensorflow", "torch"])
def test_other_backends_learn_and_follow_keras_seed(run_python, backend):
    pytest.importorskip(backend)
    run_python(f"""
        import os, numpy as np
        os.environ.update(KERAS_BACKEND="{backend}")
        import keras
        keras.utils.set_random_seed(3)
        from stoker.data import Dataset
        first = list(Dataset.range(30).shuffle(30))
        keras.utils.set_random_seed(3)
        assert first == list(Dataset.range(30).shuffle(30)) != list(Dataset.range(30).shuffle(30))
        x = np.random.default_rng(0).standard_normal((50, 2), "f")
        data = Dataset.from_tensor_slices((x, (x[:, 0] > 0).astype("i"))).batch(20)
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        losses = model.fit(data, epochs=3, class_weight={{1: 2.0}}, verbose=0).history["loss"]
        assert int(model.optimizer.iterations) == 9 and losses[-1] < losses[0]
        expected = keras.ops.convert_to_numpy(model(x))
        np.testing.assert_allclose(model.predict(data, verbose=0), expected, atol=1e-5)
    """)


def test_keras_is_extended_whichever_of_stoker_loads_first(run_python):
    """With Keras loaded, the patches are applied while that module is still loading."""
    script = """
        import logging, os, sys
        sys.modules["tensorflow"] = None
        import keras, stoker
        logging.basicConfig(stream=sys.stdout)
        for name in ["data", "Strategy", "InfeedQueue", "loops", "save_step", "dataset_benchmark"]:
            if os.fork() == 0:
                getattr(stoker, name)
                print("_keras" in keras.Model.fit.__code__.co_filename, flush=True)
                os._exit(0)
            os.wait()
    """
    assert run_python(script).split() == ["True"] * 6
