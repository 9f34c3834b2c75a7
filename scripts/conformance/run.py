"""Runs JAX's own tests on the stoker device, and says how many of XLA:CPU's passes it shares.

A case that Stoker passes counts. Any other is run on XLA:CPU, and counts only if it passes there.
A case that skips itself runs again on as many devices as its file asks of XLA:CPU, and if need be
once more, told that the device is a CPU.
"""

import argparse
import concurrent.futures
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = [
    "lax_test",
    "lax_numpy_test",
    "lax_control_flow_test",
    "lax_autodiff_test",
    "nn_test",
    "random_test",
    "linalg_test",
]
REQUIRED_SHARE = 0.995

Outcomes = dict[str, tuple[str, str]]  # case: (outcome, message)


def read_log(log: Path) -> Outcomes:
    """A case's first failure stands; one that only started took the process down."""
    outcomes: Outcomes = {}
    for line in log.read_text().splitlines():
        case, outcome, message = json.loads(line)
        if outcomes.get(case, ("",))[0] != "failed":
            outcomes[case] = ("crashed" if outcome == "started" else outcome, message)
    return outcomes


def run_cases(
    file: Path, platform: str, only: list[str] | None, devices: int = 1, pose_as_cpu: bool = False
) -> Outcomes:
    if only == []:
        return {}
    with tempfile.TemporaryDirectory(prefix=f"{file.stem}-") as scratch:
        log, job = Path(scratch, "log"), Path(scratch, "job")
        log.touch()
        paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")]
        environment = os.environ | {
            "JAX_PLATFORMS": "cpu" if platform == "cpu" else "stoker,cpu",
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "STOKER_CONFORMANCE_JOB": str(job),
        }
        if devices > 1:
            units = f" --auto_select_units={','.join('1' * devices)}"
            environment["STOKER_FLAGS"] = environment.get("STOKER_FLAGS", "") + units
        options = "-q --tb=no --assert=plain -p record_outcomes -p no:cacheprovider"
        command = [sys.executable, "-m", "pytest", *options.split(), "-c", os.devnull, str(file)]
        settings = {"log": str(log), "platform": platform, "only": only, "pose_as_cpu": pose_as_cpu}
        while True:
            done = list(read_log(log))
            job.write_text(json.dumps(settings | {"done": done}))
            run = subprocess.run(command, env=environment, cwd=scratch, capture_output=True)
            outcomes = read_log(log)
            if run.returncode in (0, 1, 5) and (outcomes or only):  # passes, failures, none left
                return outcomes
            if len(outcomes) == len(done):
                output = (run.stdout + run.stderr).decode(errors="replace")[-2000:]
                sys.exit(f"{file} does not run on {platform}:\n{output}")


def skipped(outcomes: Outcomes) -> list[str]:
    return [case for case, (end, _) in outcomes.items() if end == "skipped"]


def judge(file: Path, earlier: Outcomes | None) -> Outcomes:
    """Each case's outcome is passed, failed, crashed, skipped, or uncounted."""
    retried = None
    if earlier is not None:
        retried = [case for case, (end, _) in earlier.items() if end not in ("passed", "uncounted")]
    ours = run_cases(file, "stoker", retried)
    theirs = run_cases(file, "cpu", [case for case, (end, _) in ours.items() if end != "passed"])
    ours |= {case: ("uncounted", "") for case, (end, _) in theirs.items() if end != "passed"}
    request = re.search(r"request_cpu_devices\((\d+)\)", file.read_text())
    devices = int(request[1]) if request else 1
    if devices > 1:
        ours |= run_cases(file, "stoker", skipped(ours), devices)
    posed = run_cases(file, "stoker", skipped(ours), devices, pose_as_cpu=True)
    ours |= {case: (end, message or "as a CPU") for case, (end, message) in posed.items()}
    return (earlier or {}) | ours


def summarise(outcomes: Outcomes) -> tuple[int, int, dict[str, str]]:
    """The passes, how many posed as a CPU, and the messages of the cases that fall short."""
    passes = [message for end, message in outcomes.values() if end == "passed"]
    short = {
        case: f"{end}: {message}"
        for case, (end, message) in outcomes.items()
        if end not in ("passed", "uncounted")
    }
    return len(passes), sum(map(bool, passes)), short


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="JAX at the installed tag, or its tests folder")
    parser.add_argument("files", nargs="*", default=FILES, help="such as fft_test")
    parser.add_argument("--jobs", type=int, default=1, help="files to run at once")
    parser.add_argument("--output", type=Path, default=Path("build/conformance"))
    parser.add_argument("--failed", action="store_true", help="retry the last run's failures")
    args = parser.parse_intermixed_args()
    tests = args.checkout / "tests" if (args.checkout / "tests").is_dir() else args.checkout
    files = [(tests / name).with_suffix(".py").resolve() for name in args.files]
    for file in files:
        if not file.is_file():
            parser.error(f"{file} does not exist")
    args.output.mkdir(parents=True, exist_ok=True)

    generated = int(os.environ.get("JAX_NUM_GENERATED_CASES", "10"))

    def run_file(file: Path) -> Outcomes:
        saved = args.output / f"{file.stem}.json"
        earlier = (
            json.loads(saved.read_text())["outcomes"] if args.failed and saved.exists() else None
        )
        outcomes = judge(file, earlier)
        saved.write_text(json.dumps({"generated": generated, "outcomes": outcomes}, indent=0))
        return outcomes

    passed = counted = 0
    crashed = False
    with concurrent.futures.ThreadPoolExecutor(args.jobs) as pool:
        for file, outcomes in zip(files, pool.map(run_file, files), strict=True):
            passes, posed, short = summarise(outcomes)
            for case, message in short.items():
                print(f"  {case}: {message[:200]}")
            total = passes + len(short)
            print(f"{file.stem}: {passes} of {total} ({posed} told it is a CPU)", flush=True)
            passed, counted = passed + passes, counted + total
            crashed |= any(end == "crashed" for end, _ in outcomes.values())
    print(f"Stoker passes {passed} of {counted} cases")
    return int(crashed or passed < REQUIRED_SHARE * counted)


if __name__ == "__main__":
    sys.exit(main())
