"""Queues, loops, replicas, pipelines and Stoker's ops in a tf.function, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import stoker
from stoker import errors, ipu

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 4, 3)).astype(np.float32), RNG.integers(0, 2, (12, 4))
START = RNG.normal(size=(3, 2)).astype(np.float32)
DATASETS = pytest.mark.parametrize("Dataset", [tf.data.Dataset, stoker.data.Dataset])


def run(function, *args):
    return ipu.ipu_strategy.IPUStrategy().run(function, args)


def loss_of(logits, y):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))


def descend(weights, x, y, combine=lambda gradient: gradient):
    with tf.GradientTape() as tape:
        loss = loss_of(x @ weights, y)
    weights.assign_sub(0.5 * combine(tape.gradient(loss, weights)))
    return loss


def close(got, expected):
    np.testing.assert_allclose(got, expected, 1e-4, 1e-5)


@DATASETS
def test_a_custom_loop_with_an_infeed_and_an_outfeed(Dataset):
    ours, theirs = tf.Variable(START), tf.Variable(START)
    strategy, outfeed = stoker.Strategy(), ipu.ipu_outfeed_queue.IPUOutfeedQueue()
    iterator = iter(Dataset.from_tensor_slices((X, Y)))

    @tf.function
    def train(iterator, outfeed, steps):
        for _ in tf.range(steps):
            outfeed.enqueue({"loss": descend(ours, *next(iterator))})

    for _ in range(2):
        strategy.run(train, [iterator, outfeed, 5])
    close(outfeed.dequeue()["loss"].numpy(), [descend(theirs, X[i], Y[i]) for i in range(10)])
    close(ours, theirs)
    close(next(iterator)[0], X[10])
    with pytest.raises(errors.OutOfRangeError):
        strategy.run(train, [iterator, outfeed, 5])
    close(ours, theirs)


@DATASETS
def test_iterators_advance_in_the_order_of_the_program(Dataset):
    strategy, captured = stoker.Strategy(), iter(Dataset.range(2**40, 2**40 + 9))

    @tf.function
    def take(given):
        first, _, third = next(given), given.get_next(), next(given)
        return third - first, third, next(captured) - 2**40

    for turn in range(2):
        got = strategy.run(take, [iter(Dataset.range(10 * turn, 99))])
        assert list(map(int, got)) == [2, 10 * turn + 2, 2 * turn]
        assert next(captured) == 2**40 + 2 * turn + 1


@DATASETS
def test_for_over_a_dataset_starts_afresh(Dataset):
    strategy, captured = stoker.Strategy(), Dataset.from_tensor_slices({"a": [1.0, 2.0, 4.0]})

    @tf.function
    def total(given):
        result = 0.0
        for x, y in given:
            for element in captured:
                result += element["a"] * tf.reduce_sum(x) + tf.cast(y[0], tf.float32)
        return result

    given = Dataset.from_tensor_slices((X, Y))
    for _ in range(2):
        close(strategy.run(total, [given]), 7 * X.sum() + 3 * Y[:, 0].sum())


def test_the_ipus_loops_and_infeed_queue():
    infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(tf.data.Dataset.from_tensor_slices((X, Y)))

    def body(total, x, y):
        if y[0] > 0:
            total += x
        return total

    @tf.function
    def both():
        total = ipu.loops.repeat(5, body, [tf.zeros((4, 3))], infeed)
        return total, ipu.loops.while_loop(lambda n: n < 100, lambda n: n * 3, [1], None, 3)

    total, power = run(both)
    close(total, X[:5][Y[:5, 0] > 0].sum(0))
    assert (int(power), infeed.position) == (27, 5)


def test_two_replicas():
    ours, theirs = tf.Variable(START), tf.Variable(START)
    outfeed = stoker.OutfeedQueue()

    @tf.function
    def train(iterator):
        for _ in tf.range(6):
            descend(ours, *next(iterator), ipu.cross_replica_ops.cross_replica_mean)
        outfeed.enqueue(ipu.replication_ops.replication_index())

    with stoker.config.applied({"auto_select_units": 2}):
        run(train, iter(tf.data.Dataset.from_tensor_slices((X, Y))))
    for x, y in zip(X.reshape(6, 8, 3), Y.reshape(6, 8), strict=True):
        descend(theirs, x, y)
    close(ours, theirs)
    assert outfeed.dequeue().numpy().tolist() == [[0, 1]]


class Descent:
    def apply_gradients(self, pairs):
        for gradient, variable in pairs:
            variable.assign_sub(0.1 * gradient)


def test_a_pipeline_of_tensorflows_stages():
    def variables():
        return tf.Variable(START), tf.Variable(START[:2]), tf.Variable(0, trainable=False)

    def first(scale, x, y):
        seen.assign_add(1)
        return tf.tanh(scale * x @ a), y

    def second(hidden, y):
        return loss_of(hidden @ b, y)

    a, b, seen = ours = variables()
    outfeed, ops = stoker.OutfeedQueue(), ipu.pipelining_ops
    with stoker.config.applied({"auto_select_units": 2}):
        infeed = stoker.InfeedQueue(tf.data.Dataset.from_tensor_slices((X, Y)))
        options = {
            "repeat_count": 3,
            "inputs": [2.0],
            "infeed_queue": infeed,
            "outfeed_queue": outfeed,
            "optimizer_function": lambda loss: ops.OptimizerFunctionOutput(Descent(), loss),
        }
        run(tf.function(lambda: ops.pipeline([first, second], 4, **options)))
    a, b, seen = theirs = variables()
    losses = []
    for start in range(0, 12, 4):
        with tf.GradientTape() as tape:
            losses += [second(*first(2.0, X[i], Y[i])) for i in range(start, start + 4)]
        Descent().apply_gradients(zip(tape.gradient(losses[-4:], (a, b)), (a, b), strict=True))
    close(outfeed.dequeue(), losses)
    for got, expected in zip(ours, theirs, strict=True):
        close(got, expected)


def test_ops_have_gradients():
    table = tf.Variable(X[0])

    def gradient(lookup, norm):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(norm(lookup(table, Y[0])) * X[1])
        return loss, tf.convert_to_tensor(tape.gradient(loss, table))

    def norm(x):
        mean, variance = tf.nn.moments(x, 1, keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1.53e-5)

    ours = ipu.embedding_ops.embedding_lookup, ipu.normalization_ops.layer_norm
    got = run(tf.function(lambda: gradient(*ours)))
    for pair in zip(got, gradient(tf.gather, norm), strict=True):
        close(*pair)


def test_the_gradient_of_dropout_has_its_mask():
    @tf.function
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = ipu.rand_ops.dropout(x)
        return y, tape.gradient(y, x)

    y, gradient = run(function, tf.ones(99))
    close(gradient, y)
    assert set(y.numpy()) == {0, 2}


def test_print_prints(capfd):
    @tf.function
    def function(x):
        for i in tf.range(2):
            tf.print("step", i, {"x": x}, sep="|")

    function(tf.range(9.0))
    expected = capfd.readouterr().err.splitlines()[-2:]
    run(function, tf.range(9.0))
    assert capfd.readouterr().err.splitlines()[-2:] == expected


def test_the_ipus_device_is_ours_or_an_error():
    def function(x):
        with tf.device("/device:IPU:0"), ipu.scopes.ipu_scope("/device:IPU:0"):
            return x + x

    assert run(tf.function(function), tf.ones(())) == 2
    for call in (function, tf.function(function)):
        with pytest.raises(RuntimeError, match=r"strategy\.run"):
            call(tf.ones(()))


def test_what_cannot_work_says_so():
    dataset = tf.data.Dataset.range(3)

    @tf.function
    def breaks(elements):
        for x in elements:
            if x > 1:
                break

    with pytest.raises(errors.UnimplementedError, match=r"dataset\.take"):
        run(breaks, dataset)
    with pytest.raises(errors.UnimplementedError, match="over an iterator"):
        run(breaks, iter(dataset))
    with pytest.raises(ValueError, match="drop_remainder"):
        run(lambda elements: next(elements), iter(dataset.batch(2)))
    with pytest.raises(TypeError, match=r"Strategy\.run"):
        tf.function(lambda x: stoker.OutfeedQueue().enqueue(x))(tf.ones(2))
    with pytest.raises(AttributeError, match=r"strategy\.run"):
        ipu.ipu_compiler  # noqa: B018
