"""Several processes on this machine, under each launcher."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from replica_cases import assert_close, by_group, fit, measure, random_rows, train

MPIRUN = shutil.which("mpirun.openmpi") or shutil.which("mpirun")
HYDRA = shutil.which("mpiexec.hydra")
# srun speaks PMIx as Open MPI's launcher does, and PMI as MPICH's does. Under these, a task has
# srun's variables in place of the launcher's own.
AS_SLURM = "export SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=${PMIX_RANK:-$PMI_RANK}"
AS_SRUN = [
    "sh",
    "-c",
    f'{AS_SLURM}; unset OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_RANK; exec "$@"',
    "-",
]
JOB = Path(__file__).with_name("mpi_job.py")
ON_LOOPBACK = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
}
long = pytest.mark.skipif(not os.environ.get("ALL_MPI"), reason="make test-mpi")


def launch(folder, processes, *cases, may_fail=False, launcher=MPIRUN, wrapper=()):
    """For each case, what each process that got through it returned."""
    assert launcher, "install the packages openmpi-bin and mpich"
    command = [launcher, "-n", str(processes), *wrapper, sys.executable, JOB, folder, *cases]
    env = os.environ | ON_LOOPBACK
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)
    assert ended.returncode == 0 or may_fail, ended.stderr
    return {
        case: [pickle.loads(path.read_bytes()) for path in sorted(folder.glob(f"{case}-*"))]
        for case in cases
    }


def check_collectives(results):
    count = 2 * len(results)
    rows = random_rows(count, 1001)
    for rank, by_size in enumerate(results):
        own = slice(2 * rank, 2 * rank + 2)
        for size, (sums, gathered, (parts, _)) in by_size.items():
            groups = by_group(rows, size)[own]
            np.testing.assert_array_equal(gathered, groups)
            assert_close(sums["float"], groups.sum(1))
            np.testing.assert_array_equal(sums["integer"], groups[..., :3].astype("b").sum(1, "b"))
            padded = np.pad(groups[0].max(0), (0, -1001 % size)).reshape(size, -1)
            np.testing.assert_array_equal(parts, padded[np.arange(count)[own] % size])
        np.testing.assert_array_equal(by_size[count][0]["float"], results[0][count][0]["float"])


def test_two_processes(tmp_path):
    cases = "collectives", "early_sums", "broadcast", "training", "keras_fit", "keras_metrics"
    results = launch(tmp_path, 2, *cases, "failures", "second_exits")
    check_collectives(results["collectives"])

    whole = results["early_sums"][0][1][2]
    for (plan, failure, sums), (plain_plan, *_) in results["early_sums"]:
        steps = re.findall(r"all_reduce_start|product", plan[plan.index("band 0") :])
        assert "all_reduce_start product" in " ".join(steps), plan
        assert "all_reduce_start" not in plain_plan
        assert "outside the table" in failure
        assert_close(sums, whole)
        np.testing.assert_equal(sums, results["early_sums"][0][0][2])

    for sent in results["broadcast"]:
        assert (sent["wide"].tolist(), sent["rank"]) == ([2**60] * 3, 0.1)
        assert not sent["key"].any()

    plain, pooled = train(1, 16), train(1, 16, pooled_norm=True)
    assert_close(results["training"], [[plain, pooled, plain]] * 2)

    whole = fit(1, 16)
    for *even, _ in results["keras_fit"]:
        assert_close(even, [whole] * 3)
    np.testing.assert_equal(*(uneven[0] for *_, uneven in results["keras_fit"]))
    assert_close(results["keras_metrics"], [measure(1, examples=46)] * 2)

    for dry, strayed, afterwards in results["failures"]:
        assert dry.startswith("OutOfRangeError")
        assert "ended after 5 elements" in dry
        assert "at another collective" in strayed
        assert afterwards == 4
    assert "process 1: " in results["failures"][0][0]

    first, again = results["second_exits"][0]
    assert first.startswith("UnavailableError")
    assert "process 1 has exited" in first
    assert "must be started again" in again


@pytest.mark.parametrize(
    ("launcher", "wrapper"),
    [(HYDRA, ()), (MPIRUN, AS_SRUN), pytest.param(HYDRA, AS_SRUN, marks=long)],
    ids=["mpich", "srun-pmix", "srun-pmi"],
)
def test_other_launchers(tmp_path, launcher, wrapper):
    results = launch(tmp_path, 2, "collectives", launcher=launcher, wrapper=wrapper)["collectives"]
    assert len(results) == 2
    check_collectives(results)


@long
def test_groups_of_some_processes(tmp_path):
    check_collectives(launch(tmp_path, 4, "collectives")["collectives"])


@pytest.mark.parametrize("case", ["second_freezes", pytest.param("second_is_killed", marks=long)])
def test_a_silent_process_releases_the_other(tmp_path, case):
    results = launch(tmp_path, 2, case, may_fail=True)[case]
    assert results or case == "second_is_killed"  # whose survivor the launcher may kill first
    for first, again in results:
        assert "process 1" in first
        assert "must be started again" in again


def test_without_mpi_the_error_says_what_to_install(tmp_path):
    launched = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"}
    absent = {"STOKER_FLAGS": f"--mpi_library={tmp_path}/libmpi.so"}
    script = "from stoker import replicas as r; print(r.process_index(), r.count()); r.barrier()"
    ended = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | launched | absent,
        capture_output=True,
        text=True,
    )
    assert ended.stdout == "1 2\n"
    assert "FailedPreconditionError" in ended.stderr
    assert "install the package openmpi-bin" in ended.stderr
