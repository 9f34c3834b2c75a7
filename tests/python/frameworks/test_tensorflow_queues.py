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


@DATASETS
def test_for_over_an_iterator_takes_no_more_than_it_uses(Dataset):
    @tf.function
    def total(elements, limit):
        result = tf.constant(0, tf.int64)
        for i, x in enumerate(elements, 1):
            result += i * x
            if x >= limit:
                break
        return result

    strategy, ours, theirs = (
        stoker.Strategy(),
        iter(Dataset.range(9)),
        iter(tf.data.Dataset.range(9)),
    )
    for limit in map(np.int64, (2, 99, 99)):
        expected = total.python_function(theirs, limit)
        assert strategy.run(total, [ours, limit]) == expected
        assert next(ours, -1) == next(theirs, -1)


@DATASETS
def test_a_loop_over_a_dataset_can_end_early(Dataset):
    endless = Dataset.from_tensor_slices([1.0, 2.0, 4.0]).repeat()

    def total(given):
        result = 0.0
        for x in given.skip(1).take(3):
            for y in endless:
                if y > x:
                    break
                result += y
                if y == 4:
                    break
        return result

    assert run(tf.function(total), endless) == total(endless) == 11


def test_a_datasets_error_does_not_pass_for_its_end():
    broken = tf.data.Dataset.range(4).map(lambda x: 6 // (2 - x))

    @tf.function
    def total():
        result = tf.constant(0, tf.int64)
        for x in broken:
            result += x
        return result

    with pytest.raises(Exception, match="division by zero"):
        run(total)


def test_replicas_share_a_loop_over_a_dataset():
    @tf.function
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for x in dataset:
            result = 100 * result + stoker.replicas.cross_replica_sum(x)
        return result

    with stoker.config.applied({"auto_select_units": 2}):
        assert run(total, tf.data.Dataset.range(1, 6)) == 307  # the fifth has no partner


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


@pytest.fixture
def runs(monkeypatch):
    made, plain = [], stoker._core.run_program
    monkeypatch.setattr(stoker._core, "run_program", lambda *args: made.append(0) or plain(*args))
    return made


def test_the_ipus_device_is_ours_or_an_error(runs):
    def function(x):
        with tf.device("/device:IPU:0"), ipu.scopes.ipu_scope("/device:IPU:0"):
            return x + x

    one = tf.ones(())
    assert (run(tf.function(function), one), function(one), len(runs)) == (2, 2, 2)
    with pytest.raises(RuntimeError, match=r"strategy\.run"):
        tf.function(function)(one)
    total, x = tf.Variable(START), tf.constant(X[0])
    with tf.device("/device:IPU:0"):
        product, largest = x @ total, tf.math.top_k(x, 2)
        total.assign_add(total)
        doubled = tf.function(lambda: total * 2)()
        with tf.device("/CPU:0"):
            tf.strings.as_string(x)
        with pytest.raises(errors.UnimplementedError, match="AsString"):
            tf.strings.as_string(x)
    assert len(runs) == 6
    close(product, X[0] @ START)
    close(largest.values, -np.sort(-X[0])[:, :2])
    close(doubled, 4 * START)


def test_a_compiled_function_in_the_ipus_scope_runs_on_the_device(runs):
    outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue()
    with ipu.ipu_strategy.IPUStrategy().scope() as strategy:
        inner = tf.function(lambda x: outfeed.enqueue(x * 3))
        tf.function(lambda x: strategy.run(inner, [x]), jit_compile=True)(tf.ones(()))
        assert tf.function(lambda: tf.strings.length("on the host"))() == 11
    assert (outfeed.dequeue(), len(runs)) == (3, 1)


def test_the_ipus_other_ops():
    x, image = tf.constant(X[0]), np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3)

    @tf.function
    def ours(image):
        ops = ipu.nn_ops
        return (
            *(function(x) for function in (ops.gelu, ops.swish, ops.softmax, ops.hard_sigmoid)),
            ipu.math_ops.serialized_matmul(x, x, 1, "a_columns", transpose_b=True),
            ipu.math_ops.segment_sum(x, tf.constant([0, 0, 2, 2]), 3),
            ipu.image_ops.normalise_image(image, [1, 2, 3], [1, 2, 4], 0.5),
        )

    theirs = (
        *(tf.nn.gelu(x, True), tf.nn.silu(x), tf.nn.softmax(x), np.clip(x / 5 + 0.5, 0, 1)),
        *(X[0] @ X[0].T, tf.math.segment_sum(x, [0, 0, 2, 2])),
        np.pad((image / 2 - [1, 2, 3]) * [1, 2, 4], [(0, 0)] * 3 + [(0, 1)]),
    )
    for pair in zip(run(ours, image), theirs, strict=True):
        close(*pair)


def test_what_cannot_work_says_so():
    dataset = tf.data.Dataset.range(3)

    @tf.function
    def takes(count):
        for _ in dataset.take(count):
            pass

    with pytest.raises(errors.UnimplementedError, match="end the loop with break"):
        run(takes, np.int64(2))
    with pytest.raises(errors.UnimplementedError, match="`for` statement"):
        run(lambda elements: list(elements), iter(dataset))
    with pytest.raises(ValueError, match="drop_remainder"):
        run(lambda elements: next(elements), iter(dataset.batch(2)))
    with pytest.raises(TypeError, match=r"Strategy\.run"):
        tf.function(lambda x: stoker.OutfeedQueue().enqueue(x))(tf.ones(2))
    with pytest.raises(AttributeError, match=r"strategy\.run"):
        ipu.ipu_compiler  # noqa: B018
    with pytest.raises(AttributeError, match="own ops"):
        ipu.nn_ops.nce_loss  # noqa: B018
    with pytest.raises(ImportError, match="saved-steps"):
        from stoker.ipu import serving  # noqa: F401
