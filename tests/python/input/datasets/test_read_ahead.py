import itertools

import pytest

import stoker.tf as tf

Dataset = tf.data.Dataset

# With how many of the generator's elements each needs.
PIPELINES = [
    (lambda d: d.take(3), 3),
    (lambda d: d.take(3).prefetch(tf.data.AUTOTUNE), 3),
    (lambda d: d.map(lambda x: x + 1).batch(4).take(2), 8),
    (lambda d: d.filter(lambda x: x % 3 == 0).batch(2).take(2), 10),
    (lambda d: d.take_while(lambda x: x < 5).batch(99), 6),
    (lambda d: d.skip(2).shard(3, 1).take(2), 7),
    (lambda d: d.shuffle(5).take(3), 7),
    (lambda d: d.batch(4).unbatch().take(5), 8),
    (lambda d: d.enumerate().cache().take(3), 3),
    (lambda d: d.take(2).repeat(2).concatenate(d).take(6), 6),
    (lambda d: d.flat_map(lambda x: Dataset.range(2)).take(5), 3),
    (lambda d: Dataset.range(9).interleave(lambda _: d.take(2), 3).batch(2).take(2), 4),
    (lambda d: Dataset.choose_from_datasets([d, Dataset.counter()], Dataset.range(2).repeat(3)), 3),
]


@pytest.mark.parametrize(("pipeline", "count"), PIPELINES)
def test_a_generator_gives_no_more_than_is_needed(pipeline, count):
    stream = itertools.count()
    list(pipeline(Dataset.from_generator(lambda: stream, tf.int64, ())))
    assert next(stream) == count


def test_a_generator_runs_as_far_ahead_as_it_is_told():
    stream = itertools.count()
    numbers = Dataset.from_generator(lambda: stream, tf.int64, ())
    assert list(itertools.islice(numbers, 2)) == [0, 1]
    assert list(itertools.islice(numbers.prefetch(4), 2)) == [2, 3]
    assert next(stream) <= 8


def test_memory_keeps_to_its_budget_when_elements_grow(run_python):
    script = """
        import stoker.tf as tf
        def peak():
            return next(int(x.split()[1]) for x in open("/proc/self/status") if "VmHWM" in x) >> 10
        lengths = tf.data.Dataset.from_tensor_slices([4] * 5000 + [1 << 20] * 200)
        options = tf.data.Options()
        options.autotune.ram_budget = 32 << 20
        rows = lengths.map(lambda n: tf.fill([n], 1.0)).prefetch(-1).with_options(options)
        before = peak()
        print(sum(map(len, rows.as_numpy_iterator())), peak() - before)
    """
    total, megabytes = map(int, run_python(script).split())
    assert total == 20_000 + (200 << 20)
    assert megabytes < 300
