"""Strategy.run on tf.functions, against TensorFlow's own execution."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import stoker
from stoker import errors

RNG = np.random.default_rng(0)


@pytest.fixture
def run():
    strategy = stoker.Strategy()
    return lambda function, *args, **kwargs: strategy.run(function, args, kwargs)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_close(got, expected, tolerance=1e-4):
    tf.nest.assert_same_structure(got, expected)
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        if theirs is None:
            assert ours is None
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        ours, theirs = (np.asarray(x).astype(complex) for x in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def test_structures_types_and_python_values(run):
    @tf.function
    def function(pair, *, scale, table):
        x, unused = pair
        return {"y": x * scale, "none": None, "rest": [table["b"] > 0, table["a"] + 1, unused]}

    pair = tf.constant(normal(3), tf.bfloat16), tf.zeros((0, 2))
    table = {"b": np.int64([-1, 1])[::-1], "a": normal(70, 70).astype(np.float64).T}
    for scale in (2.0, 3.0, 0.0):
        assert_close(
            run(function, pair, scale=scale, table=table), function(pair, scale=scale, table=table)
        )
    assert run(lambda x: x + 1, tf.constant(1)) == 2


def test_variables_are_read_and_updated(run):
    read, written, big = tf.Variable(2.0), tf.Variable(0.0), tf.Variable(tf.ones((100, 100)))

    @tf.function
    def step(counter):
        big.assign_add(big * read)
        written.assign(read)
        counter.assign_add(1)

    counters = tf.Variable(0), tf.Variable(10)
    assert run(step, counters[0]) is None
    earlier = big.read_value()
    read.assign(1.0)
    run(step, counters[1])
    big[0, 0].assign(-1.0)
    assert [int(counter) for counter in counters] == [1, 11]
    assert (float(written), float(big[5, 5]), float(earlier[0, 0])) == (1, 6, 3)


def test_a_value_that_decides_a_shape_is_never_stale(run, monkeypatch):
    size, steps, late = tf.Variable(2.0), tf.Variable(0), [tf.constant(1)]

    @tf.function
    def function(x, offset, n):
        steps.assign_add(1)
        spec = tf.TensorSpec((), tf.int32)
        captured = tf.compat.v1.get_default_graph().capture_call_time_value(lambda: late[0], spec)
        return x[:n] + offset, tf.range(size), tf.zeros([captured])

    for n, value, captured in [(1, 2.0, 1), (3, 2.0, 1), (3, 4.0, 1), (3, 4.0, 2), (1, 2.0, 1)]:
        size.assign(value)
        late[0] = tf.constant(captured)
        args = tf.range(5), tf.constant(7), tf.constant(n)
        assert_close(run(function, *args), function(*args))
    assert int(steps) == 10
    monkeypatch.delattr(stoker._core, "compile_program")  # the other integers stayed parameters
    assert run(function, tf.range(5) + 1, tf.constant(9), tf.constant(1))[0].numpy() == [10]


def test_a_variable_that_decides_a_shape_may_change_in_the_function(run):
    size = tf.Variable(1)

    @tf.function
    def grow():
        ones = tf.ones([size])
        size.assign_add(1)
        return ones

    assert [len(run(grow)) for _ in range(3)] == [1, 2, 3]


def test_synthetic_data_warns_that_it_is_not_used(run):
    with (
        stoker.config.applied({"flags.use_synthetic_data": True}),
        pytest.warns(UserWarning, match="no effect on a TensorFlow function"),
    ):
        assert run(tf.function(tf.negative), np.float32(2)) == -2


def test_random_numbers(run):
    draw = tf.function(lambda: (tf.random.uniform([4000]), tf.random.normal([4000], 2.0, 3.0)))
    tf.random.set_seed(1)
    (uniform, gaussian), (second, _) = run(draw), run(draw)
    assert not np.array_equal(uniform, second)
    moments = [np.mean(uniform), np.mean(gaussian) / 2, np.std(gaussian) / 3]
    np.testing.assert_allclose(moments, [0.5, 1, 1], atol=0.08)
    for seed in (1, 2):
        tf.random.set_seed(seed)
        assert np.array_equal(run(draw)[0], uniform) == (seed == 1)

    ours, theirs = (tf.random.Generator.from_seed(3, "philox") for _ in range(2))
    draw = tf.function(lambda generator: generator.uniform([5]), jit_compile=True)
    for _ in range(2):
        assert_close(run(draw, ours), draw(theirs))


def test_training_with_a_gradient_tape(run):
    start = [normal(3, 3, 2, 4), np.ones(4, np.float32), normal(16, 3), normal(9, 3)]

    @tf.function
    def step(weights, images, words, labels):
        kernel, scale, dense, table = weights
        with tf.GradientTape() as tape:
            x = tf.nn.conv2d(images, kernel, 1, "SAME")
            x, _, _ = tf.compat.v1.nn.fused_batch_norm(x, scale, scale)
            x = tf.nn.max_pool2d(tf.nn.gelu(x), 2, 2, "VALID")
            logits = tf.reshape(x, (-1, 16)) @ dense + tf.gather(table, words)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.1 * tf.convert_to_tensor(gradient))
        return loss

    ours, theirs = ([tf.Variable(x) for x in start] for _ in range(2))
    for _ in range(4):
        batch = normal(6, 4, 4, 2), RNG.integers(9, size=6), RNG.integers(3, size=6)
        assert_close(run(step, ours, *batch), step(theirs, *batch))
    assert_close(ours, theirs)


def control_flow(x):
    rows = tf.TensorArray(tf.float32, 4)
    for i in tf.range(4):
        rows = rows.write(i, x[i] if tf.reduce_sum(x[i]) > 0 else -x[i])
    return rows.stack()


def control_flow_gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * row, lambda: tf.sin(row)), x)
    return tape.gradient(y, x)


@pytest.mark.parametrize(
    "function",
    [
        control_flow,
        control_flow_gradient,
        lambda x: (tf.math.top_k(x, 2), tf.sort(x), tf.argmax(x), tf.cumsum(x), tf.math.erf(x)),
        lambda x: (tf.linalg.inv(x), tf.linalg.eigvalsh(x @ tf.transpose(x)), tf.signal.rfft(x)),
        lambda x: tf.image.resize(x[None, ..., None], (7, 5)),
        lambda x: tf.math.unsorted_segment_sum(x, [0, 2, 0, 1], 3),
    ],
)
def test_ops(run, function):
    function, x = tf.function(function), tf.constant(normal(4, 4) + 3 * np.eye(4, dtype="f"))
    assert_close(run(function, x), function(x))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: tf.strings.length(tf.strings.as_string(x)), "AsString"),
        (lambda x: [tf.print(tf.as_string(x)), x][1], "AsString|StringFormat|PrintV2"),
        (lambda x: tf.numpy_function(np.sin, [x], tf.float32), "PyFunc"),
        (lambda x: tf.where(x > 0), "Where"),
    ],
)
def test_unsupported_ops_are_named(run, function, name):
    with pytest.raises(errors.UnimplementedError, match=name):
        run(tf.function(function), tf.ones(3))


def test_what_cannot_work_says_so(run):
    double, x = tf.function(lambda x: x + x), tf.ones(2)
    with pytest.raises(errors.OpError, match=r"(?i)string"):
        run(double, tf.constant("text"))
    with pytest.raises(errors.UnimplementedError, match=f"(?s)AsString.*{Path(__file__).name}"):
        run(tf.function(lambda x: tf.strings.to_number(tf.as_string(x))), x)
    with pytest.raises(RuntimeError, match="tape inside"), tf.GradientTape():
        run(double, x)
    with pytest.raises(RuntimeError, match="outer function"):
        tf.function(lambda: run(double, x), autograph=False)()


TABLE = tf.Variable(np.arange(6.0).reshape(3, 2))
CHECKS = {
    "check_numerics": (
        lambda x: tf.debugging.check_numerics(tf.math.log(2.5 - x), "loss"),
        "loss : Tensor had NaN",
    ),
    "assert_less": (
        lambda x: tf.debugging.assert_less(x, 3.0, "too large"),
        "assertion failed.*too large",
    ),
    "Assert": (lambda x: tf.Assert(x[0] < 3, ["first"]), "assertion failed: first"),
}


@pytest.mark.parametrize("name", CHECKS)
def test_checks_run_even_if_nothing_uses_them(run, name):
    check, message = CHECKS[name]

    @tf.function
    def step(x):
        for _ in tf.range(2):
            check(x)
        return x + 1

    assert run(step, tf.constant([2.0, 1.0])).numpy().tolist() == [3, 2]
    with pytest.raises(errors.InvalidArgumentError, match=message):
        run(step, tf.constant([3.0, 1.0]))


@pytest.mark.parametrize("read", [lambda: TABLE, lambda: TABLE * 1])
def test_an_id_outside_the_table_is_named(run, read):
    look_up = tf.function(lambda ids: tf.nn.embedding_lookup(read(), ids))
    assert run(look_up, tf.constant([2])).numpy().tolist() == [[4, 5]]
    with pytest.raises(errors.OutOfRangeError, match="the id 3 is outside the table's 3 rows"):
        run(look_up, tf.constant([3]))


def test_a_new_configuration_is_followed(run):
    invert, zero = tf.function(lambda x: 1 / x), tf.zeros(2)
    assert np.isinf(run(invert, zero)).all()
    with (
        stoker.config.applied({"floating_point_behaviour.div0": True}),
        pytest.raises(errors.InternalError, match="division by zero"),
    ):
        run(invert, zero)


def test_keras_on_tensorflow_without_jax():
    script = Path(__file__).with_name("keras_without_jax.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("tensorflow_first", [False, True])
def test_a_function_has_its_own_trace_for_the_device(run, tensorflow_first):
    inner = tf.function(lambda ids: tf.gather(tf.range(3.0), ids))
    function = tf.function(lambda ids: inner(ids) + 1)
    if tensorflow_first:
        function(tf.constant([2]))
    with pytest.raises(errors.OpError, match="outside"):
        run(function, tf.constant([3]))
    assert function(tf.constant([2])) == run(function, tf.constant([2])) == 3


def test_an_ops_own_seed_counts(run):
    def draws(seed):
        function = tf.function(
            lambda: (
                tf.random.normal([9], seed=seed),
                tf.random.uniform([9], 0, 99, tf.int32, seed),
            )
        )
        return np.array([run(function) for _ in range(2)])

    tf.random.set_seed(None)
    first = draws(1)
    assert (first == draws(1)).all()
    assert (first != draws(2)).any(-1).all()
    assert (first[0] != first[1]).any(-1).all()
