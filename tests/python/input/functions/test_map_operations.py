import inspect

import numpy as np
import pytest
from twins import assert_maps_alike, assert_same, plain

import stoker.tf as tf
from stoker import errors

rng = np.random.default_rng(0)
COUNT = 7
COLUMNS = {
    "x": rng.normal(size=(COUNT, 3, 5)).astype("f") * 3,
    "v": rng.normal(size=(COUNT, 5)).astype("f"),
    "i": rng.integers(-20, 20, (COUNT, 3, 5), np.int32),
    "u": rng.integers(0, 256, (COUNT, 6), np.uint8),
    "n": np.arange(COUNT, dtype=np.int64) % 4,
    "s": np.array([b" a,B,,c ", b"", b"12", b"x y  z", b"12", b",", b"Q"], object),
}
FUNCTIONS = """exp expm1 log1p sin cos tan tanh sigmoid erf sqrt rsqrt log atan asin acos sign
square reciprocal softplus is_nan is_inf is_finite"""
TABLE = np.arange(24, dtype="f").reshape(4, 6)


def table(tf, keys, values, default):
    pairs = tf.lookup.KeyValueTensorInitializer(tf.constant(keys), tf.constant(values))
    return tf.lookup.StaticHashTable(pairs, default)


def branching(tf, x, n):
    y = x * 2
    if n > 1 and tf.reduce_sum(x) > 0:
        y = y[:1]
    elif n == 0:
        return -y, tf.constant(0)
    return y + 1, tf.size(y)


CASES = {
    "operators": lambda tf, x, v: (x + v, 2 - x, x * v / 3, -x, abs(x) ** 1.5, x**2, x // v),
    "modulo": lambda tf, x, v: (x % v, x % 2, x % -4, x % 3, x // 2),
    "integers": lambda tf, i: (i // 3, i // -3, i // 4, i % 4, i % -7, i / 2, i**3, 50 // (i | 1)),
    "uint8": lambda tf, u: (u + 200, u * u, u / 255, u // 7, u % 5, ~u, u - 9, tf.maximum(u, 99)),
    "compare": lambda tf, x, v: (x < v, x >= 0, x < 1, x == x[0], (x > 0) & ~(v > 0) | (x != 1)),
    "bits": lambda tf, i, u: (
        tf.bitwise.right_shift(i, i),
        tf.bitwise.left_shift(i, 3),
        tf.bitwise.right_shift(u[:, None], np.arange(10, dtype=np.uint8)),
        tf.bitwise.bitwise_xor(u, 85),
        tf.bitcast(u, tf.int8),
    ),
    "functions": lambda tf, x: tuple(
        getattr(tf.math, name)(x / 12)
        for name in [
            "exp",
            "expm1",
            "log1p",
            "sin",
            "cos",
            "tan",
            "tanh",
            "sigmoid",
            "erf",
            "sqrt",
            "rsqrt",
            "log",
            "atan",
            "asin",
            "acos",
            "sign",
            "square",
            "reciprocal",
            "softplus",
            "is_nan",
            "is_inf",
            "is_finite",
        ]
    ),
    "rounding": lambda tf, x: (tf.round(x), tf.floor(x), tf.math.ceil(x), tf.nn.relu(x)),
    "casts": lambda tf, x, i: (
        *(tf.cast(x, kind) for kind in (tf.int32, tf.int64, tf.float16, tf.float64, tf.bool)),
        tf.cast(i, tf.uint8),
        tf.saturate_cast(i * 20, tf.uint8),
        tf.saturate_cast(x * 50, tf.int8),
    ),
    "where": lambda tf, x, v: (
        tf.where(x > 0, x, 0.0),
        tf.where(v > 0, 1, -1),
        tf.where(x > v),
        tf.where(x > 0, "yes", "no"),
        tf.clip_by_value(x, -1, 2),
        tf.math.divide_no_nan(x, tf.round(v)),
    ),
    "reductions": lambda tf, x: tuple(
        getattr(tf.math, f"reduce_{name}")(x / 3, axis, keep)
        for name in ("sum", "prod", "min", "max", "mean", "std")
        for axis, keep in ((None, False), (-1, True), ([0], False))
    ),
    "counts": lambda tf, i, u: (
        tf.reduce_mean(i, 0),
        tf.reduce_sum(u),
        tf.reduce_any(i > 15, 1),
        tf.reduce_all(i > -19),
        tf.math.count_nonzero(i % 2, 1),
    ),
    "orders": lambda tf, x, i: (
        tf.argmax(x),
        tf.argmin(i // 8, -1, tf.int32),
        tf.sort(x, 0),
        tf.argsort(x, direction="DESCENDING"),
        *tf.math.top_k(x, 2),
    ),
    "scans": lambda tf, x, i: (tf.cumsum(x, 1), tf.cumsum(i, 0, True, True), tf.math.cumprod(i)),
    "algebra": lambda tf, x, v: (
        x @ TABLE[:, :5].T,
        tf.matmul(x, x, transpose_a=True),
        tf.nn.softmax(x),
        tf.norm(x, axis=1),
        tf.math.l2_normalize(v),
    ),
    "indexing": lambda tf, x, n: (
        x[1],
        x[:, n],
        x[..., ::-2],
        x[n:, None, -3:9],
        x[2:1],
        x[-1, n : n + 2],
        x[:, n::-1],
        tf.slice(x, [1, n], [-1, 2]),
    ),
    "masks": lambda tf, x, v: (x[x > 0], tf.boolean_mask(x, v > 0, axis=1)),
    "shapes": lambda tf, x, n: (
        tf.reshape(x[n:], [-1]),
        tf.shape(x[n:]),
        tf.size(x[n:]),
        tf.rank(x),
        tf.expand_dims(x + 1, -1),
        tf.squeeze(x[:1]),
        tf.squeeze(x[n:]),
        tf.transpose(x[None], [2, 0, 1]),
        tf.reverse(x, [0, 1]),
    ),
    "joining": lambda tf, x, v, n: (
        tf.concat([x[n:], [v], tf.ones([1, 5])], 0),
        tf.concat([x, x], -1),
        tf.concat(
            [x[:, n:], tf.reshape(x[..., None] * [1, 2], [tf.shape(x[: n + 9])[0], -1]), TABLE[1:]],
            1,
        ),
        tf.stack([x, -x], 1),
        tf.stack([n, 2]),
        *tf.split(x, [1, -1, 2], 1),
        *tf.split(x, 3),
        *tf.unstack(x),
        tf.tile(x, [n, 2]),
        tf.broadcast_to(v, [n, 5]),
    ),
    "padding": lambda tf, x, n: (
        tf.pad(x, [[1, 0], [n, 2]], constant_values=7),
        tf.pad(x, [[2, 1], [n, 4]], "REFLECT"),
        tf.pad(x, [[3, 0], [1, n]], "SYMMETRIC"),
    ),
    "making": lambda tf, x, n: (
        tf.range(n),
        tf.range(9, n, -2),
        tf.range(0.5, tf.cast(n, tf.float32) + 1, 0.5),
        tf.fill([n, 2], n),
        tf.zeros_like(x[n:], tf.uint8),
        tf.linspace(0.0, x[0, 0], 4),
        tf.eye(2, 3),
        *tf.meshgrid(x[0], x[:, 1]),
    ),
    "gathering": lambda tf, x, i, n: (
        tf.gather(TABLE, n),
        tf.gather(x, i % 5, axis=1),
        tf.gather(x, i % 5, batch_dims=1),
        tf.gather_nd(x, [[0, n], [2, 1]]),
        tf.constant(TABLE)[n],
        tf.gather(["a", "b", "c", "d"], n),
        tf.tensor_scatter_nd_update(x, [[1, n]], [9.0]),
        tf.repeat(x, n, 1),
        tf.repeat(x, [2, 0, 1], 0),
        tf.roll(x, n, 1),
    ),
    "one_hot": lambda tf, i, n: (
        tf.one_hot(n, 3),
        tf.one_hot(i, 4, 5, -1, axis=1),
        tf.one_hot(i, tf.cast(n, tf.int32), dtype=tf.uint8),
        tf.sequence_mask(i[0] % 4),
    ),
    "differing_lengths": lambda tf, u, n: (tf.cast(u[n:], tf.int32) * 3, tf.reduce_max(u[:n])),
    "cond": lambda tf, x, n: tf.cond(n < 3, lambda: (x[n], n), lambda: (x[0, :2] * 2, -n)),
    "python_if": branching,
    "switch": lambda tf, x, n: tf.switch_case(tf.cast(n, tf.int32), [lambda: x, lambda: -x]),
    "map_fn": lambda tf, x, v: tf.map_fn(lambda row: row * v if row[0] > 0 else v, x),
    "strings": lambda tf, s: (
        tf.strings.split(s, ","),
        tf.strings.split(s),
        tf.strings.split([s, "p q r"], " ", 1).to_tensor(),
        tf.strings.length(s),
        tf.strings.strip(tf.strings.lower(s)) + "!",
        tf.strings.join([s, ["1", "2"]], "/"),
        tf.strings.substr(s, 0, 2),
        s == ["12", "Q"],
        tf.strings.to_number(tf.where(s == "12", s, " -1.5e2")),
    ),
    "lookup": lambda tf, s, i: (
        table(tf, ["Q", "12", ""], [5, 6, 7], -1).lookup(s),
        table(tf, [7, -3, 0, 12, 5], ["a", "b", "c", "d", "e"], "?").lookup(i),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_tensorflow(tensorflow, name):
    names = list(inspect.signature(CASES[name]).parameters)[1:]
    assert_maps_alike(tensorflow, CASES[name], tuple(COLUMNS[key] for key in names), 1e-4)


@pytest.mark.parametrize("name", ["operators", "reductions", "indexing", "python_if", "map_fn"])
def test_at_once_equals_traced(name):
    columns = tuple(COLUMNS[key] for key in list(inspect.signature(CASES[name]).parameters)[1:])
    mapped = tf.data.Dataset.from_tensor_slices(columns).map(lambda *x: CASES[name](tf, *x))
    for args, found in zip(zip(*columns, strict=True), mapped, strict=True):
        expected = plain(CASES[name](tf, *map(tf.constant, args)))
        for a, b in zip(plain(found), expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def test_results_do_not_depend_on_how_many_elements_come_at_once():
    def work(x, n):
        rest = tf.tanh(x[n:]) * 3 + 1
        return tf.reduce_sum(x * x), tf.exp(x) * x[:1] + x, rest, tf.cumsum(x), x[n]

    columns = rng.normal(size=(3000, 19)).astype("f"), rng.integers(0, 19, 3000)
    rows = tf.data.Dataset.from_tensor_slices(columns)
    angles = tf.data.Dataset.from_tensor_slices(np.tile(np.float32([0.3, 2.9, 77, 1e9]), 500))
    waves = list(angles.map(tf.sin))
    assert waves == [tf.sin(angle) for angle in angles.take(4)] * 500
    singly = rows.flat_map(lambda *x: tf.data.Dataset.from_tensors(x).map(work))
    for a, b in zip(rows.map(work), singly, strict=True):
        assert [x.tobytes() for x in a] == [x.tobytes() for x in b]


def test_more_shapes_than_the_cache_holds():
    sums = tf.data.Dataset.range(300).repeat(2).map(lambda n: tf.reduce_sum(tf.range(n)))
    assert list(sums) == [n * (n - 1) // 2 for n in range(300)] * 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: 6 // (n - 2), "division by zero"),
        (lambda n: tf.gather([1, 2], n % 3), r"index 2 is not in \[0, 2\)"),
        (lambda n: tf.range(n % 3 + 1)[:2] + tf.range(n % 3 + 1), "do not fit together"),
        (lambda n: tf.ensure_shape(tf.range(1 + n % 3 // 2), [1]), r"expected int64\[1\], found"),
        (lambda n: tf.constant([4, 5])[n % 3], "index 2 is outside"),
        (lambda n: (tf.debugging.assert_none_equal(n, 2, message="two"), n), "two: x != y"),
        (lambda n: tf.cond(n > 1, lambda: 1 // (n - 2), lambda: n), "division by zero"),
        (
            lambda n: tf.numpy_function(lambda k: np.int64("x" if k == 2 else k), [n], tf.int64),
            "'x'",
        ),
    ],
)
def test_a_failure_takes_the_place_of_its_element(function, message):
    iterator = iter(tf.data.Dataset.range(5).map(function))
    next(iterator), next(iterator)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        next(iterator)
    assert len(list(iterator)) == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.sqrt, "ufunc"),
        (np.asarray, "numpy_function"),
        (lambda x: x.astype("f"), "numpy_function"),
        (lambda x: [1, 2][x], "numpy_function"),
        (lambda x: tf.cast(x, tf.uint8) + 256, "256 does not fit uint8"),
        (lambda x: x * 0.5, "cannot convert"),
        (lambda x: x + tf.cast(x, tf.int32), "convert it with cast"),
        (lambda x: (x, x) if x > 0 else x, "one branch gives"),
    ],
)
def test_what_cannot_be_traced_says_so(function, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        tf.data.Dataset.range(3).map(function)


def test_numpy_function_runs_in_order_and_may_give_any_shape():
    seen = []

    def describe(n, text):
        seen.append(int(n))
        return np.ones((n, 2), "f"), text * int(n)

    def wrapped(n):
        ones, text = tf.numpy_function(describe, [n, "ab"], [tf.float32, tf.string])
        assert ones.shape.rank is None
        return tf.reduce_sum(tf.expand_dims(ones, -1) * 2), text

    assert list(tf.data.Dataset.range(200).map(wrapped)) == [(4 * n, b"ab" * n) for n in range(200)]
    assert seen == list(range(200))


def test_exit_while_python_is_being_called(run_python):
    assert "0" in run_python("""
        import stoker.tf as tf
        slow = lambda n: tf.py_function(lambda k: k.numpy(), [n], tf.int64)
        iterator = iter(tf.data.Dataset.range(10**9).map(slow, 4))
        print(next(iterator))
    """)


def draws(n):
    return (
        tf.random.uniform(()),
        tf.random.uniform((), seed=1),
        tf.random.uniform((), -2, 3, tf.int32),
        tf.random.normal((), 5, 2),
        tf.random.truncated_normal(()),
        tf.random.shuffle(tf.range(4))[0],
        tf.cond(n % 2 == 0, lambda: tf.random.uniform(()), lambda: 1 - tf.random.uniform(())),
        tf.random.stateless_uniform((), [n, 7]),
        tf.random.categorical([[0.0, np.log(3.0)]], 1)[0, 0],
    )


def drawn(calls=None):
    tf.random.set_seed(3)
    dataset = tf.data.Dataset.range(20_000).map(draws, calls).batch(20_000)
    tf.random.set_seed(None)
    return dataset


def test_random_numbers_follow_their_distributions():
    columns = np.array(next(iter(drawn())), float)
    spread = 12**-0.5
    means, deviations = [0.5, 0.5, 0, 5, 0, 1.5, 0.5, 0.5, 0.75], [spread, spread, 2**0.5, 2, 0.88]
    np.testing.assert_allclose(columns.mean(1), means, atol=0.04)
    np.testing.assert_allclose(columns.std(1)[:5], deviations, rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(columns), np.eye(len(columns)), atol=0.03)


def test_random_numbers_depend_on_seed_epoch_and_element_alone():
    dataset = drawn()
    first, second = next(iter(dataset)), next(iter(dataset))
    assert_same(plain(next(iter(drawn(calls=1)))), plain(first), 0)
    assert [np.array_equal(a, b) for a, b in zip(first, second, strict=True)].count(True) == 2


def test_resuming_continues_unseeded_random_numbers():
    def start():
        return iter(tf.data.Dataset.range(50).map(lambda n: tf.random.uniform(())).repeat(2))

    iterator, other = start(), start()
    for _ in range(60):
        next(iterator)
    other.set_state(iterator.get_state())
    assert list(other) == list(iterator)


def test_a_python_if_sees_the_draw_that_it_tested():
    def fold(_):
        x = tf.random.uniform(()) - 0.5
        if x < 0:
            x = -x
        return x

    values = list(tf.data.Dataset.range(500).map(fold))
    assert min(values) >= 0
    assert len(set(values)) > 490


def test_gamma_has_the_right_moments():
    alpha = np.array([0.2, 1, 7.5], "f")
    values = tf.random.gamma([40_000], alpha, 2, seed=1)
    np.testing.assert_allclose(values.mean(0), alpha / 2, rtol=0.05)
    np.testing.assert_allclose(values.var(0), alpha / 4, rtol=0.12)


def test_an_empty_tensor_takes_no_time_however_long_its_other_axes(run_python):
    printed = run_python("""
        import numpy as np, stoker.tf as tf
        none, long = np.zeros(0, np.int32), 1 << 40
        for work in [
            lambda x: x,
            lambda x: tf.gather(x, none, axis=1),
            lambda x: tf.gather(x, [2], axis=2),
            lambda x: tf.map_fn(tf.identity, x),
            lambda x: tf.tensor_scatter_nd_update(x[0], tf.cast(x[:, :, 0], tf.int32), x),
        ]:
            def shape(size):
                empty = tf.broadcast_to(np.zeros(3, np.uint8), [size, 0, 3])
                return tf.shape(work(empty), tf.int64)
            print(*next(iter(tf.data.Dataset.from_tensors(np.int64(long)).map(shape))))
    """)
    long = 1 << 40
    assert printed.splitlines() == [
        f"{long} 0 3",
        f"{long} 0 3",
        f"{long} 0 1",
        f"{long} 0 3",
        "0 3",
    ]
