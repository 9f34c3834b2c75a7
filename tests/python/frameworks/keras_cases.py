"""Models in a strategy's scope against their twins outside it, on whichever backend Keras has.
test_ipu_keras.py runs this file with TensorFlow's, where the twin is TensorFlow's own work."""

import sys
import traceback

import keras
import numpy as np
import pytest
from keras import layers

import stoker
from stoker import ipu

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(44, 5)).astype(np.float32), RNG.normal(size=(44, 2)).astype(np.float32)
QUIET = {"verbose": 0, "shuffle": False}


def plain():
    """The dropout has a seed to carry, and drops nothing."""
    hidden = [layers.Dense(4, "tanh"), layers.Dropout(1e-12), layers.Dense(2)]
    return keras.Sequential([keras.Input((5,)), *hidden])


def staged():
    """Two outputs, a regulariser, and tensors that skip a stage."""
    inputs = keras.Input((5,))
    with ipu.keras.PipelineStage(0):
        early = layers.Dense(2, "tanh", kernel_regularizer="l2", name="early")(inputs)
        hidden = layers.Dense(5)(early)
    with ipu.keras.PipelineStage(1):
        late = layers.Dense(2, name="late")(hidden * inputs)
    return keras.Model(inputs, [late, early])


def twins(make, rate=0.1, their_rate=0.1, **options):
    with ipu.ipu_strategy.IPUStrategy().scope():
        ours = make()
    theirs = make()
    theirs.set_weights(ours.get_weights())
    theirs.reset_pipeline_stage_assignment()
    many = len(ours.outputs) > 1
    for model, step, more in ((ours, rate, options), (theirs, their_rate, {})):
        metrics = [[keras.metrics.MeanAbsoluteError()] for _ in model.outputs]
        loss = ["mse", "mse"] if many else "mse"
        optimizer = keras.optimizers.SGD(step, momentum=0.5)
        model.compile(optimizer, loss, metrics=metrics if many else metrics[0], **more)
    return ours, theirs


def close(got, expected):
    for pair in zip(keras.tree.flatten(got), keras.tree.flatten(expected), strict=True):
        np.testing.assert_allclose(*pair, 1e-4, 1e-5)


def fit_alike(ours, theirs, batches_in_one, rows=44, targets=lambda y: y):
    x, y = X[:rows], targets(Y[:rows])
    got = ours.fit(x, y, 4, 2, **QUIET).history
    expected = theirs.fit(x, y, 4 * batches_in_one, 2, **QUIET).history
    assert got.keys() == expected.keys()
    close(got, expected)
    close(ours.get_weights(), theirs.get_weights())


def units(count):
    return stoker.config.applied({"auto_select_units": count})


def accumulation_sums_the_gradients():
    ours, theirs = twins(plain, 0.1, 0.2, steps_per_execution=4)
    ours.set_gradient_accumulation_options(gradient_accumulation_steps_per_replica=2)
    fit_alike(ours, theirs, 2, rows=40)
    with pytest.raises(ValueError, match="multiple"):
        ours.fit(X, Y, 4, steps_per_epoch=3, **QUIET)
    with pytest.raises(ValueError, match="only through fit"):
        ours.train_on_batch(X, Y)
    close(ours.get_weights(), theirs.get_weights())


def a_functional_model_of_two_stages():
    with units(2):
        ours, theirs = twins(staged)
        assert [x.pipeline_stage for x in ours.get_pipeline_stage_assignment()] == [0, 0, 1]
        ours.set_pipelining_options(4, experimental_normalize_gradients=True)
        fit_alike(ours, theirs, 4, rows=32, targets=lambda y: [y, -y])
        # A short last group. TensorFlow's losses of single outputs do not weigh it by its size.
        pairs = (ours, 4), (theirs, 16)
        close(*(model.fit(X, [Y, -Y], size, **QUIET).history["loss"] for model, size in pairs))
        close(ours.get_weights(), theirs.get_weights())


def replicas_of_a_sequential_pipeline():
    with units(4):
        ours, theirs = twins(plain, 0.1, 0.2)
        with pytest.raises(ValueError, match="stage 0 has no layer"):
            ours.set_pipeline_stage_assignment([1, 1, 1])
        ours.set_pipeline_stage_assignment([0, 0, 1])
        ours.set_pipelining_options(gradient_accumulation_steps_per_replica=2)
        fit_alike(ours, theirs, 4, rows=40)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.twice, self.last = layers.Dense(4), layers.Dense(4), layers.Dense(2)

    def call(self, x):
        with keras.ipu.PipelineStage(0):
            x = self.first(x)
        with keras.ipu.PipelineStage(1):
            return self.last(self.twice(keras.ops.tanh(self.twice(x))))


def a_subclassed_model_of_two_stages():
    with units(2):
        with ipu.ipu_strategy.IPUStrategy().scope():
            ours = Subclassed()
        theirs = Subclassed()
        theirs(X)
        ours.set_pipelining_options(2, gradient_accumulation_reduction_method="mean")
        for model in (ours, theirs):
            model.compile(keras.optimizers.SGD(0.1), "mse")
        copy = keras.callbacks.LambdaCallback(
            on_train_begin=lambda _: ours.set_weights(theirs.get_weights())
        )
        ours.fit(X[:16], Y[:16], 4, callbacks=[copy], **QUIET)
        theirs.fit(X[:16], Y[:16], 8, **QUIET)
        assert [x.pipeline_stage for x in ours.get_pipeline_stage_assignment()] == [0, 1, 1, 1]
        close(ours.get_weights(), theirs.get_weights())


def asynchronous_callbacks_see_every_step():
    ours, theirs = twins(plain, steps_per_execution=4)
    ours.set_asynchronous_callbacks(True)
    seen = []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: seen.append((step, float(logs["loss"])))
    )
    for model in (ours, theirs):
        model.fit(X[:32], Y[:32], 8, callbacks=[note], **QUIET)
    close(sorted(seen[:4]), sorted(seen[4:]))
    ours.set_asynchronous_callbacks(False)
    assert ours.steps_per_execution == 4


def a_bad_id_loses_no_weights():
    def make():
        return keras.Sequential([keras.Input((), dtype="int32"), ipu.layers.Embedding(7, 2)])

    ids, bad = RNG.integers(0, 7, 12), np.full(4, 7)
    ids[9] = 7
    for source in (lambda *x: x, lambda *x: [stoker.data.Dataset.from_tensor_slices(x).batch(4)]):
        with stoker.Strategy().scope():
            ours, good = make(), make()
            good.set_weights(ours.get_weights())
            for model in (ours, good):
                model.compile(keras.optimizers.SGD(0.1, momentum=0.5), "mse")
            good.fit(ids[:8], Y[:8], 4, **QUIET)
            for use in (
                lambda: ours.fit(*source(ids, Y[:12]), batch_size=4, **QUIET),  # noqa: B023
                lambda: ours.predict(bad, verbose=0),  # noqa: B023
                lambda: ours.train_on_batch(bad, Y[:4]),  # noqa: B023
                lambda: ours.make_predict_function(True) or ours.predict(bad, verbose=0),  # noqa: B023
            ):
                with pytest.raises(Exception, match="outside the table"):
                    use()
                close(ours.get_weights(), good.get_weights())
                close(*([x.numpy() for x in model.optimizer.variables] for model in (ours, good)))


ANY_BACKEND = [
    a_bad_id_loses_no_weights,
    a_subclassed_model_of_two_stages,
    asynchronous_callbacks_see_every_step,
    accumulation_sums_the_gradients,
    a_functional_model_of_two_stages,
    replicas_of_a_sequential_pipeline,
]


def fit_evaluate_and_predict():
    import tensorflow as tf

    def make():
        hidden = [layers.Dense(4), layers.BatchNormalization(), layers.Dense(2)]
        return keras.Sequential([keras.Input((5,)), *hidden])

    ours, theirs = twins(make, steps_per_execution=3)
    runs = []
    plain_run = stoker._core.run_program
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stoker._core, "run_program", lambda *a: runs.append(0) or plain_run(*a))
        for Dataset in (tf.data.Dataset, stoker.data.Dataset):
            data = Dataset.from_tensor_slices((X, Y)).batch(8)
            got, expected = (m.fit(data, validation_data=data, **QUIET) for m in (ours, theirs))
            close(got.history, expected.history)
        assert len(runs) == 12  # each pass has three batches, then two, then the short one
    for use in (
        lambda model: model.train_on_batch(X[:8], Y[:8]),
        lambda model: model.predict(X, 16, verbose=0),
        lambda model: model.get_weights(),
    ):
        close(use(ours), use(theirs))


def two_replicas():
    with units(2):
        fit_alike(*twins(plain, steps_per_execution=2), 2)


def the_ipus_layers():
    def make(embedding, lstm):
        return keras.Sequential([keras.Input((5,), dtype="int32"), embedding(7, 3), lstm(2)])

    with ipu.ipu_strategy.IPUStrategy().scope():
        ours = make(ipu.keras.layers.Embedding, ipu.keras.layers.LSTM)
    theirs = make(layers.Embedding, layers.LSTM)
    *matrices, bias = ours.get_weights()
    theirs.set_weights([*matrices, bias.ravel()])
    ids = RNG.integers(0, 7, (44, 5))
    for model in (ours, theirs):
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(ids, Y, 11, **QUIET)
    close(ours.get_weights()[:3], theirs.get_weights()[:3])


def optimizers_in_a_custom_loop():
    import tensorflow as tf

    with units(2):
        ours, theirs = twins(plain, their_rate=0.2)
        wrap = ipu.optimizers.CrossReplicaGradientAccumulationOptimizerV2
        optimizer = wrap(keras.optimizers.SGD(0.1, momentum=0.5), 2)

        def train(iterator):
            for _ in tf.range(4):
                x, y = next(iterator)
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((ours(x) - y) ** 2)
                optimizer.apply(tape.gradient(loss, ours.weights), ours.weights)

        data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(4, drop_remainder=True)
        stoker.Strategy().run(train, [iter(data)])
    theirs.fit(X[:32], Y[:32], 16, **QUIET)
    close(ours.get_weights(), theirs.get_weights())


if __name__ == "__main__":
    assert keras.config.backend() == "tensorflow"
    own = [fit_evaluate_and_predict, two_replicas, the_ipus_layers, optimizers_in_a_custom_loop]
    failures = 0
    for case in [*own, *ANY_BACKEND]:
        try:
            if case.__name__ in sys.argv or len(sys.argv) == 1:
                case()
        except Exception:
            traceback.print_exc()
            failures += 1
    sys.exit(failures)
