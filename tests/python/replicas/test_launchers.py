"""What each launcher's variables say about this process's place in a job."""

import os
import subprocess
import sys

import pytest

import stoker
from stoker import errors, replicas

BATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_NPROCS": "8"}
STEP = BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": "6", "OMPI_COMM_WORLD_RANK": "5", "PMIX_RANK": "5"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "2", "RANK": "1"}
ALONE = {"experimental.multi_replica_distribution.process_count": 1}


def place(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return replicas.process_index(), replicas.process_count()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (BATCH, (0, 1)),
        (STEP | {"SLURM_STEP_ID": "4294967290", "PMIX_RANK": "0"}, (0, 1)),  # salloc's shell
        (STEP, (3, 4)),
        (STEP | {"PMIX_RANK": "3", "PMIX_NAMESPACE": "slurm.pmix.7.0"}, (3, 4)),
        (STEP | {"PMI_RANK": "3", "PMI_SIZE": "4", "PMI_FD": "9"}, (3, 4)),
        (BATCH | OPEN_MPI, (5, 6)),
        (STEP | OPEN_MPI, (5, 6)),
        (STEP | TORCHRUN, (1, 2)),
    ],
)
def test_the_innermost_launcher_counts(monkeypatch, variables, expected):
    assert place(monkeypatch, variables) == expected


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PMIX_RANK": "1"}, "PMIX_RANK makes this one process of a job"),
        ({"PMI_SIZE": "2"}, "PMI_RANK must be a number below PMI_SIZE"),
        (STEP | {"SLURM_PROCID": "4"}, "SLURM_PROCID must be a number below"),
    ],
)
def test_an_unknown_place_is_an_error_unless_the_process_stands_alone(
    monkeypatch, variables, message
):
    with monkeypatch.context() as patch:
        with pytest.raises(errors.FailedPreconditionError, match=message):
            place(patch, variables)
        stoker.Config(ALONE).apply()
        assert replicas.process_count() == 1


def test_tasks_that_cannot_join_do_not_train_apart():
    script = "from stoker import replicas; replicas.barrier()"
    ended = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | STEP, capture_output=True, text=True
    )
    assert "srun started 4 processes" in ended.stderr
    assert "--mpi=pmix" in ended.stderr
