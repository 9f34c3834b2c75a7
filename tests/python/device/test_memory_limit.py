"""Under a cgroup's memory limit, mocked in a mount namespace of the test's own."""

import subprocess
import sys

import pytest

LIMIT = 1 << 30
MOCK = f"""mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory &&
echo {LIMIT} | tee memory.max >memory/memory.limit_in_bytes && exec "$@" """
JOB = """
import re, jax.numpy as jnp, pytest, stoker, stoker.tf as tf
strategy, kept = stoker.Strategy(), []
print(strategy.device.memory_stats()["bytes_limit"])
with pytest.raises(tf.errors.ResourceExhaustedError, match="the cgroup's limit is"):
    while len(kept) < 30:
        kept.append(strategy.run(lambda x: jnp.full(25_000_000, x), [1.0]))
with pytest.raises(tf.errors.ResourceExhaustedError):
    list(tf.data.Dataset.range(2000).map(lambda i: tf.fill([100_000], i)).shuffle(2000).take(1))
sizes = dict(re.findall(r"(\\w+):\\s+(\\d+) kB", open("/proc/self/status").read()))
print(len(kept), (int(sizes["VmHWM"]) - int(sizes["RssFile"])) * 1024)
"""


def test_memory_past_the_limit_is_an_error():
    unshare = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    command = [*unshare, "sh", "-c", MOCK, "-", sys.executable, "-c", JOB]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stderr
    limit, arrays, peak = map(int, ended.stdout.split())
    assert limit == LIMIT
    assert arrays >= 5
    assert peak < LIMIT
