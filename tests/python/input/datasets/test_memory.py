import numpy as np
import pytest

import stoker.io

MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    """13 MB of records."""
    path = tmp_path_factory.mktemp("memory") / "rows"
    stoker.io.write_examples(path, {"x": np.ones((20_000, 150), "f")}, shards=4)
    return f"{path}-*"


def growth(run_python, pattern, copies, buffer, epochs):
    """How far the peak of resident memory rises, with a consumer that stalls once."""
    return int(
        run_python(f"""
            import os, re, time
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
            import stoker.tf as tf
            def peak():
                status = open("/proc/self/status").read()
                return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) << 10
            before = peak()
            spec = dict(x=tf.io.FixedLenFeature([150], tf.float32))
            data = tf.data.Dataset.list_files([{pattern!r}] * {copies})
            data = data.interleave(tf.data.TFRecordDataset).shuffle({buffer}).batch(64)
            data = data.map(lambda records: tf.io.parse_example(records, spec)).prefetch(-1)
            for epoch in range({epochs}):
                for step, batch in enumerate(data):
                    if (epoch, step) == (0, 5):
                        time.sleep(0.3)
            print(peak() - before)
        """)
    )


@pytest.mark.parametrize(("copies", "epochs"), [(100, 1), (1, 100)])
def test_memory_does_not_grow_with_data_or_epochs(run_python, pattern, copies, epochs):
    assert growth(run_python, pattern, copies, 2048, epochs) < 80 * MEGABYTE


def test_a_large_shuffle_takes_about_twice_its_records(run_python, pattern):
    assert growth(run_python, pattern, 40, 100_000, 1) < (2 * 65 + 32) * MEGABYTE  # and idle chunks
