"""Open MPI over TCP between two network namespaces that reach nothing else. It needs root."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stoker

pytestmark = pytest.mark.skipif(not os.environ.get("ALL_MPI"), reason="make test-mpi")

JOB = Path(__file__).with_name("resumable_job.py")
ADDRESSES = ["192.0.2.1", "192.0.2.2"]
RECORDS = 640


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def machines():
    names = [f"stoker-{os.getpid()}-{i}" for i in range(2)]
    try:
        for name in names:
            ip("netns", "add", name)
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", name, "link", "set", "wire", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def launch(machines, tmp_path, *arguments):
    shell = tmp_path / "remote-shell"
    shell.write_text(
        f"#!/bin/sh\nshift\nexec ip netns exec {machines[1]} "
        'unshare --uts sh -c "hostname second; $*"\n'
    )
    shell.chmod(0o755)
    command = [
        *("ip", "netns", "exec", machines[0], "mpirun", "--allow-run-as-root", "-n", "2"),
        *("--host", ",".join(ADDRESSES), "--bind-to", "none", "-x", "PYTHONPATH"),
        *("--mca", "plm_rsh_agent", shell, "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"),
        *(sys.executable, JOB, tmp_path / "records", *arguments),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_job_resumes_exactly_after_a_process_is_killed(machines, tmp_path):
    records, unbroken, broken = folders = [tmp_path / x for x in ("records", "unbroken", "broken")]
    for folder in folders:
        folder.mkdir()
    x = np.random.default_rng(0).normal(size=(RECORDS, 4))
    stoker.io.write_examples(records / "part", {"id": np.arange(RECORDS), "x": x}, shards=4)

    whole = launch(machines, tmp_path, unbroken)
    assert whole.returncode == 0, whole.stderr
    assert len(set(re.findall(r"net:\[\d+\]", whole.stdout))) == 2
    assert launch(machines, tmp_path, broken, "22").returncode != 0
    resumed = launch(machines, tmp_path, broken)
    assert resumed.stdout.count("from step 20") == 2, resumed.stderr

    def outcome(folder):
        return [pickle.loads((folder / f"40-{rank}").read_bytes())[:2] for rank in range(2)]

    np.testing.assert_equal(outcome(broken), outcome(unbroken))
    (first_state, first_seen), (second_state, second_seen) = outcome(broken)
    np.testing.assert_equal(first_state, second_state)
    assert sorted(first_seen + second_seen) == list(range(RECORDS))
