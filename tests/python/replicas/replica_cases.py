"""What the tests of replicas run, in one process and in several."""

import contextlib
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax

import stoker
from stoker import loops, replicas
from stoker.data import Dataset


@contextlib.contextmanager
def units(count, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*they will share cores")
        with stoker.config.applied({"auto_select_units": [count] if count else [], **options}):
            strategy = stoker.Strategy()
            with strategy.scope():
                yield strategy


def pooling_units(count):
    option = "norms.experimental.distributed_batch_norm_replica_group_size"
    return units(count, **{option: count * replicas.process_count()})


def on_each(strategy, function, rows):
    """What each replica makes of its row."""
    outfeed = stoker.OutfeedQueue(stoker.OutfeedMode.LAST)
    strategy.run(lambda rows: outfeed.enqueue(function(rows[replicas.index()])), [rows])
    return outfeed.dequeue()


def by_group(rows, size):
    """For each replica, the rows of its group."""
    return np.repeat(rows.reshape(-1, size, *rows.shape[1:]), size, axis=0)


def random_rows(*shape, dtype="float32"):
    return (np.random.default_rng(0).normal(size=shape) * 8).astype(dtype)


def train(count, batch, pooled_norm=False):
    images, labels = random_rows(20 * 16, 6), random_rows(20 * 16, 2) / 8
    weights = {"a": random_rows(6, 5) / 20, "b": random_rows(5, 2) / 20, "scale": np.ones(5, "f")}
    optimizer = replicas.averaging(optax.adam(0.01))

    def loss(weights, x, y):
        hidden = x @ weights["a"] + 100 * pooled_norm
        if pooled_norm:
            hidden = replicas.batch_norm(hidden, weights["scale"])[0]
        return jnp.mean((jnp.tanh(hidden) @ weights["b"] - y) ** 2)

    def step(weights, state, x, y):
        updates, state = optimizer.update(jax.grad(loss)(weights, x, y), state)
        return optax.apply_updates(weights, updates), state

    with pooling_units(count) as strategy:
        dataset = Dataset.from_tensor_slices((images, labels)).batch(batch, drop_remainder=True)
        infeed = stoker.InfeedQueue(replicas.shard(dataset))
        program = jax.jit(lambda *state: loops.repeat(10, step, state, infeed), donate_argnums=0)
        weights = replicas.broadcast(jax.tree.map(lambda x: x + replicas.process_index(), weights))
        state = jax.device_put(weights), optimizer.init(weights)
        for _ in range(2):
            state = strategy.run(program, state)
        return jax.device_get(state[0])


def fit(count, batch, examples=160, steps_per_execution=1, source="dataset"):
    """Two epochs. Returns the weights and the history."""
    import keras

    x, y = random_rows(examples, 6) / 8, (random_rows(examples, 2) > 0).astype("f")
    with pooling_units(count):
        keras.utils.set_random_seed(replicas.process_index())
        norm = [keras.layers.BatchNormalization()] * (examples == 160)
        layers = [keras.layers.Dense(5, "tanh"), *norm, keras.layers.Dense(2, "sigmoid")]
        model = keras.Sequential([keras.Input((6,)), *layers])
        optimizer = keras.optimizers.SGD(0.1, momentum=0.9, clipnorm=0.3)
        model.compile(optimizer, "mse", metrics=["mae"], steps_per_execution=steps_per_execution)
        whole = Dataset.from_tensor_slices((x, y)).batch(batch)
        inputs = [replicas.shard(whole)]
        if source == "unknown length":
            inputs = [inputs[0].filter(lambda x, y: True)]
        if source == "arrays":
            inputs = [*map(np.concatenate, zip(*inputs[0].as_numpy_iterator(), strict=True)), batch]
        run = model.fit(*inputs, epochs=2, verbose=0, shuffle=False, validation_data=whole)
        return model.get_weights(), run.history


def measure(count, examples=44):
    """The history of metrics that are not sums, in batches of 4. The weights stay as they are."""
    import keras

    class Folded(keras.metrics.Metric):
        def __init__(self, name, fold, start=0, dtype="float32"):
            super().__init__(name=name)
            self.fold, self.start = fold, start
            self.kept = self.add_variable((), "zeros", dtype)

        def reset_state(self):
            self.kept.assign(self.start)

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.kept.assign(self.fold(self.kept.value, y_pred - y_true))

        def result(self):
            return self.kept.value

    metrics = [
        "mae",
        Folded("least", lambda kept, error: jnp.minimum(kept, error.min()), np.inf),
        Folded("latest", lambda kept, error: error[0, 0]),
        Folded("decaying", lambda kept, error: 0.9 * kept + error.mean()),
        Folded("records", lambda kept, error: kept + (error > kept / 8).sum(), dtype="int32"),
        Folded("any", lambda kept, error: kept | (error.max() > 0), False, "bool"),
    ]
    rows = random_rows(examples, 3) / 8
    with units(count):
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, None, False, "ones")])
        model.compile(keras.optimizers.SGD(0.0), "mse", metrics=metrics, steps_per_execution=2)
        dataset = replicas.shard(Dataset.from_tensor_slices((rows[:, :2], rows[:, 2:])).batch(4))
        return model.fit(dataset, epochs=2, verbose=0, shuffle=False).history


def assert_close(ours, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 2e-4, 2e-5), ours, expected)
