"""stoker.nn on the device, against Keras, Optax and NumPy on XLA:CPU."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
import pytest

import stoker
from stoker import errors, ipu, nn

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def run(function, *args):
    return stoker.Strategy().run(function, args)


def assert_same_function(ours, theirs, *args):
    """In its values, and in the gradients of a weighted sum of them."""

    def checked(function):
        def total(*args):
            values = jax.tree.leaves(function(*args))
            sums = [(x * jnp.cos(jnp.arange(x.size)).reshape(x.shape)).sum() for x in values]
            return sum(sums), values

        return jax.grad(total, range(len(args)), has_aux=True)

    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(checked(theirs))(*args)
    got = run(checked(ours), *args)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 2e-4, 2e-4), got, expected)


def as_function(layer, shape, **options):
    layer.build(shape)
    rest = [variable.numpy() for variable in layer.non_trainable_variables]
    return lambda x, *weights, **more: layer.stateless_call(weights, rest, x, **options, **more)[0]


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize(
    ("ours", "groups", "axis"),
    [
        (lambda x, **k: nn.group_norm(x, 3, **k), 3, -1),
        (lambda x, **k: nn.group_norm(x, 2, 1, **k), 2, 1),
        (nn.layer_norm, 1, -1),
        (nn.instance_norm, 6, -1),
    ],
)
def test_norms(ours, groups, axis, stable):
    x = normal(2, 6, 5, 6) + 1
    layer = keras.layers.GroupNormalization(groups, axis, epsilon=1e-3)
    with stoker.config.applied({"norms.use_stable_statistics": stable}):
        assert_same_function(
            lambda x, gamma, beta: ours(x, gamma=gamma, beta=beta, epsilon=1e-3),
            as_function(layer, x.shape),
            *(x, normal(6), normal(6)),
        )


def test_the_ipus_groups_are_strided():
    x, order = normal(2, 5, 6), np.array([0, 2, 4, 1, 3, 5])
    strided = run(ipu.normalization_ops.group_norm, x)
    np.testing.assert_allclose(strided[..., order], run(nn.group_norm, x[..., order]), atol=1e-5)


def test_stable_statistics_survive_a_large_mean():
    x = normal(2, 50, 4) + 3000
    assert abs(np.std(run(nn.layer_norm, x)) - 1) < 1e-3
    with stoker.config.applied({"norms.use_stable_statistics": False}):
        assert abs(np.std(run(nn.layer_norm, x)) - 1) > 0.02


def test_a_small_epsilon_warns():
    for norm in (nn.group_norm, nn.layer_norm, nn.instance_norm, ipu.normalization_ops.layer_norm):
        with pytest.warns(UserWarning, match="epsilon of 1e-06"):
            jax.eval_shape(lambda x, norm=norm: norm(x, epsilon=1e-6), normal(2, 4))


@pytest.mark.parametrize(("blank", "log_probs"), [(0, False), (4, True)])
def test_ctc(blank, log_probs):
    labels = np.array([[1, 1, 2], [3, 2, -1], [-1, -1, -1], [2, 1, 2]])
    lengths, frames = np.array([3, 2, 0, 3]), np.array([7, 4, 5, 3])

    def ours(logits):
        if log_probs:
            return nn.ctc_loss_with_log_probs(
                labels, jax.nn.log_softmax(logits), lengths, frames, blank
            )
        return ipu.nn_ops.ctc_loss_v2(labels, logits, lengths, frames, blank)

    def theirs(logits):
        padding = [1.0 * (np.arange(n) >= x[:, None]) for n, x in ((7, frames), (3, lengths))]
        return optax.ctc_loss(logits.swapaxes(0, 1), padding[0], labels, padding[1], blank_id=blank)

    assert_same_function(ours, theirs, normal(7, 4, 5))


def test_ctc_marks_what_it_cannot_align():
    labels, lengths = np.array([[1, 1], [1, 9], [0, 1], [1, 2]]), np.array([2, 2, 2, 3])
    loss = run(lambda x: nn.ctc_loss(labels, x, lengths, [2, 3, 3, 3], 0), normal(3, 4, 3))
    np.testing.assert_array_equal(loss, [np.inf, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(("kind", "masked"), [("lstm", True), ("gru", False), ("early gru", True)])
def test_recurrent(kind, masked):
    x, whole = normal(3, 5, 2), {"return_sequences": True, "return_state": True}
    mask = np.arange(5) < np.array([[5], [2], [4]]) if masked else None
    late = kind == "gru"
    if kind == "lstm":
        layer, state = keras.layers.LSTM(4, **whole), [normal(3, 4), normal(3, 4)]
    else:
        layer, state = keras.layers.GRU(4, reset_after=late, **whole), [normal(3, 4)]
    reference = as_function(layer, x.shape, mask=mask)

    def ours(state, x, kernel, recurrent, bias):
        if kind == "lstm":
            return nn.lstm(x, kernel, recurrent, bias.reshape(4, 4), initial_state=state, mask=mask)
        bias = bias.reshape(2, 3, 4).swapaxes(0, 1) if late else bias.reshape(3, 4)
        return nn.gru(
            x, kernel, recurrent, bias, initial_state=state[0], mask=mask, reset_after=late
        )

    weights = [normal(*weight.shape) / 2 for weight in layer.weights]
    assert_same_function(ours, lambda s, *a: reference(*a, initial_state=s), state, x, *weights)


def test_embedding_lookup_clamps_in_both_directions():
    ids = np.array([[1, 4, 1], [-2, 9, 0]])
    theirs = as_function(keras.layers.Embedding(5, 3), None)
    assert_same_function(
        lambda table: nn.embedding_lookup(table, ids, clip_indices=True),
        lambda table: theirs(ids.clip(0, 4), table),
        normal(5, 3),
    )


@pytest.mark.parametrize("bad", [-1, 5])
def test_an_id_outside_the_table_is_named(bad):
    table, ids = normal(5, 3), np.array([[1, 4], [bad, 0]])

    def loss(table, ids):
        return jax.vmap(jax.checkpoint(nn.embedding_lookup), (None, 0))(table, ids).sum()

    message = f"the id {bad} is outside the table's 5 rows"
    with pytest.raises(stoker.errors.OutOfRangeError, match=f"test_nn.py.*{message}"):
        stoker.Strategy().run(jax.grad(loss), (table, ids))
    with pytest.raises(stoker.errors.OutOfRangeError, match=message):
        ipu.embedding_ops.embedding_lookup(table, ids)
    with pytest.raises(Exception, match=message):
        jax.jit(loss)(table, ids).block_until_ready()  # on XLA:CPU
    assert jax.jit(loss)(table, ids % 5) == pytest.approx(table[ids % 5].sum())


def test_unseeded_dropout_differs_between_processes():
    script = "import stoker; print(stoker.nn.dropout([1.0] * 64).tolist())"
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first != second


@pytest.mark.parametrize("restart", [stoker.seed_rounding, stoker.tf.random.set_seed])
def test_a_seed_restarts_unseeded_dropout(restart):
    def masks(seed):
        restart(seed)
        return [nn.dropout([1.0] * 64).tolist() for _ in range(2)]

    first = masks(3)
    assert first[0] != first[1]
    assert masks(3) == first != masks(4)


def test_dropout():
    x = normal(60, 50)

    def with_gradient(x, seed):
        y, backward = jax.vjp(lambda x: nn.dropout(x, 0.25, seed=seed), x)
        return y, backward(x)[0]

    for seed in (np.int32([1, 2]), None):
        y, gradient = map(np.asarray, run(with_gradient, x, seed))
        assert abs(np.mean(y == 0) - 0.25) < 0.04
        np.testing.assert_allclose([y, gradient], [np.where(y == 0, 0, x / 0.75)] * 2, 1e-6)
        assert np.array_equal(run(with_gradient, x, seed)[0], y) == (seed is not None)

    def in_a_loop():
        return jax.lax.map(lambda _: nn.dropout(jnp.ones((2, 99)), 0.5, (1, 99)), x[:2])

    ipu.utils.reset_ipu_seed(5)
    masks = np.asarray(run(in_a_loop))
    assert (masks[:, 0] == masks[:, 1]).all()
    assert (masks[0] != masks[1]).any()
    ipu.utils.reset_ipu_seed(5)
    np.testing.assert_array_equal(run(in_a_loop), masks)


def test_an_outlined_function_stays_a_call():
    def model(decorate):
        def function(x, w):
            layer = decorate(lambda inputs, *, shift: {"y": jnp.tanh(inputs[0] @ w) + shift})
            return jax.vmap(lambda row: layer([row], shift=1)["y"])(layer([x], shift=2)["y"])

        return function

    args = normal(3, 4), normal(4, 4)
    assert_same_function(model(ipu.outlined_function), model(lambda f: f), *args)
    with stoker.Strategy().scope():
        text = jax.jit(model(nn.outlined_function)).lower(*args).compile().as_text()
    assert text.count("= case") == 2


@pytest.mark.parametrize("accumulation", [1, 3])
def test_a_host_embedding_trains_as_a_dense_table_does(tmp_path, accumulation):
    start, w = normal(9, 11), normal(11)
    batches = RNG.integers(-1, 10, size=(7, 2, 4))
    embedding = nn.HostEmbedding.create(
        start.shape,
        path=tmp_path / "table.npy",
        initializer=start,
        learning_rate=0.1,
        accumulation=accumulation,
    )

    def loss(rows, w):
        return jnp.mean(jnp.sin(rows @ w))

    def step(w, ids):
        return w, jax.grad(lambda w: loss(embedding.lookup(ids, True, anchor=w), w))(w)

    _, gradients = run(lambda w, batches: jax.lax.scan(step, w, batches), w, batches)
    optimizer = optax.MultiSteps(optax.sgd(0.1), accumulation, use_grad_mean=False)

    def dense_step(carried, ids):
        table, state = carried
        by_table, by_w = jax.grad(lambda t, w: loss(t[ids.clip(0, 8)], w), (0, 1))(table, w)
        updates, state = optimizer.update(by_table, state)
        return (table + updates, state), by_w

    (table, _), expected = jax.lax.scan(dense_step, (start, optimizer.init(start)), batches)
    embedding.flush()
    np.testing.assert_allclose(np.load(tmp_path / "table.npy"), table, atol=1e-5)
    np.testing.assert_allclose(gradients, expected, atol=1e-5)


def test_a_lookup_that_would_not_train_is_refused():
    embedding = nn.HostEmbedding(np.ones((2, 2), "f"), 0.1)

    def gradient(**anchor):
        return run(jax.grad(lambda w: (w * embedding.lookup([0], **anchor)).sum()), 1.0)

    with pytest.raises(ValueError, match="would not train"):
        gradient()
    assert gradient(anchor=0.0) == 2
    assert embedding.table.min() == 1


def test_a_host_embedding_larger_than_memory(tmp_path):
    path, rows = tmp_path / "table.npy", 1 << 30
    np.lib.format.open_memmap(path, "w+", np.float16, (rows, 256))  # 512 GiB, all of it a hole
    embedding = nn.HostEmbedding.open(path, learning_rate=0.5)
    embedding.update([rows - 1, 3, rows - 1], np.ones((3, 256)))
    np.testing.assert_array_equal(embedding.lookup([3, 4, rows - 1])[:, -1], [-0.5, 0, -1])
    path.unlink()


def test_a_host_embedding_refuses_bad_input(tmp_path):
    path = tmp_path / "table.npy"
    embedding = nn.HostEmbedding.create((4, 2), path=path, learning_rate=1.0)
    with pytest.raises(errors.OutOfRangeError, match=r"index 4 .* 4 rows"):
        embedding.update([0, 4], np.ones((2, 2)), clip_indices=False)
    assert not embedding.table.any()
    with pytest.raises(FileExistsError):
        nn.HostEmbedding.create((4, 2), path=path)
    with pytest.raises(ValueError, match="frozen"):
        nn.HostEmbedding.open(path).update([0], np.ones((1, 2)))
    (tmp_path / "cut.npy").write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match=r"cut\.npy"):
        nn.HostEmbedding.open(tmp_path / "cut.npy", 1.0)
    spec = ipu.embedding_ops.HostEmbeddingOptimizerSpec(0.1)
    made = ipu.embedding_ops.create_host_embedding("words", (4, 2), np.float32, "TOKEN", spec, 7)
    with made.register(), pytest.warns(UserWarning, match="will not train"):
        np.testing.assert_array_equal(made.lookup([1]), [[7, 7]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.group_norm(x, 3), "3 groups do not divide 4"),
        (lambda x: nn.layer_norm(x, 0), "channels_axis 0"),
        (lambda x: nn.layer_norm(x, gamma=x), "gamma must have"),
        (lambda x: nn.dropout(x, 1.0), "rate"),
        (lambda x: nn.dropout(x, 0.5, (2, 2, 4)), "noise_shape"),
        (lambda x: nn.lstm(x, normal(4, 8), normal(2, 6)), "recurrent_kernel"),
        (lambda x: nn.ctc_loss([[1]] * 3, x, [1] * 3, [1] * 3, 0, np.float16), "float16 loss"),
        (lambda x: nn.ctc_loss([[1]] * 3, x, [1] * 3, [1] * 3, 4), "blank_index 4"),
        (lambda x: ipu.embedding_ops.embedding_lookup(x, 0, None, 3), "does not divide 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call, normal(2, 3, 4))
