"""A pytest plugin that logs each case as it starts and ends, so that a run outlives a crash."""

import json
import os
from collections.abc import Generator
from pathlib import Path

import pytest

JOB = json.loads(Path(os.environ["STOKER_CONFORMANCE_JOB"]).read_text())


def _case_name(node_id: str) -> str:
    return node_id.partition("::")[2]


def _log(node_id: str, outcome: str, message: str = "") -> None:
    with open(JOB["log"], "a") as log:
        print(json.dumps([_case_name(node_id), outcome, message]), file=log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    import jax

    if JOB["pose_as_cpu"]:
        jax.config.update("jax_test_dut", "cpu")  # type: ignore[no-untyped-call]
    if jax.default_backend() != JOB["platform"]:
        pytest.exit(f"JAX chose {jax.default_backend()}, not {JOB['platform']}")
    names = {_case_name(item.nodeid) for item in items}
    wanted = (names if JOB["only"] is None else set(JOB["only"])) - set(JOB["done"])
    items[:] = [item for item in items if _case_name(item.nodeid) in wanted]


def pytest_runtest_logstart(nodeid: str) -> None:
    _log(nodeid, "started")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" or not report.passed:
        error = call.excinfo.exconly() if call.excinfo else ""
        _log(item.nodeid, report.outcome, " ".join(error.split())[:400])
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """A failed subtest has a report of its own, while its case passes."""
    if report.failed:
        _log(report.nodeid, "failed", report.longreprtext[-400:])
