"""Python's `for` and `while` on tensors give what they give on NumPy's values."""

import numpy as np
import pytest

import stoker.tf as tf

ROWS = [np.int64(row) for row in ([3, 1, 4, 1, 5, 9, 2, 6], [], [7], [2, 8, 40, 1])]


def rows():
    spec = tf.TensorSpec([None], tf.int64)
    return tf.data.Dataset.from_generator(lambda: ROWS, output_signature=spec)


def total(x):
    result = 0
    for value in x:
        result += value
    return result


def collatz(x):
    n, steps = total(x) + 1, 0
    while n != 1 and steps < 50:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def leaves_early(x):
    found = {"sum": 0, "last": -1}
    for i, value in enumerate(x, 1):
        if value == 1:
            continue
        if value > 8:
            break
        found["sum"] += value
        found["last"] = i
    else:
        found["sum"] *= 100
    return found["sum"], found["last"]


def nested(x):
    def inner(limit):
        count = 0
        for i in range(limit):
            for scale in (1, 2):
                count += scale * i
        return count

    result = 0
    for a, b in zip(x, x[1:], strict=False):  # noqa: RUF007
        step = inner(a) - b
        result += step
    for step in x:
        result += step
    return result


def endless(x):
    n = total(x)
    while True:
        n = n * 2 + 1
        if n > 100:
            break
    return n


def grows(x):
    array, joined = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=()), x[:0]
    for i in tf.range(tf.size(x)):
        array = array.write(i, x[i] * 2)
        joined = tf.concat([joined, x[: i + 1]], 0)
    return array.stack(), joined


def many_conditions(x):
    count = 0
    for i in tf.range(30, dtype=tf.int64):
        if tf.reduce_sum(x) > i:
            count += 1
    return count


class Scaler:
    __factor = 3

    def __call__(self, x):
        result = 0
        for value in x:
            result += value * self.__factor
        return result


@pytest.mark.parametrize(
    "function",
    [total, collatz, leaves_early, nested, endless, grows, many_conditions, Scaler()],
    ids=lambda function: getattr(function, "__name__", "method"),
)
def test_gives_what_python_gives(function):
    code = total.__code__
    found = list(rows().map(lambda x: function(x)).as_numpy_iterator())
    assert total.__code__ is code
    np.testing.assert_equal(found, [function(row) for row in ROWS])


def test_each_turn_draws_anew():
    def small(_):
        x = tf.random.uniform(())
        while x > 0.1:
            x = tf.random.uniform(())
        return x

    found = list(tf.data.Dataset.range(50).map(small).as_numpy_iterator())
    assert max(found) <= 0.1
    assert len(set(found)) == 50


def test_in_an_interleave():
    counts = rows().flat_map(lambda x: tf.data.Dataset.range(total(x[:2])))
    assert len(list(counts)) == 4 + 0 + 7 + 10


def appends(x):
    values = []
    for _ in x:
        values.append(1)
    return len(values)


def unset(x):
    for value in x:
        last = value
    return last


def returns(x):
    for value in x:
        return value
    return x[0]


@pytest.mark.parametrize(
    ("function", "advice"), [(appends, "TensorArray"), (unset, "`last`"), (returns, "while_loop")]
)
def test_says_what_a_loop_cannot_do(function, advice):
    with pytest.raises(TypeError, match=advice):
        rows().map(function)


def test_does_not_use_a_file_that_has_changed(run_python, tmp_path):
    source = "def total(x):\n    n = 0\n    for _ in range(x):\n        n += 1\n    return n\n"
    (tmp_path / "steps.py").write_text(source)
    script = f"""
        import pathlib, stoker.tf as tf, steps
        pathlib.Path("steps.py").write_text({source.replace("1", "2")!r})
        try:
            tf.data.Dataset.range(3).map(steps.total)
        except TypeError:
            print("refused")
    """
    assert run_python(script) == "refused\n"
