"""Reads and constructs profiles by the format in docs/profiling.md, and runs `stoker report`."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

STOKER = Path(__file__).resolve().parents[3] / "build/dev/bin/stoker"
MS = 1_000_000


class Site(NamedTuple):
    kind: str
    parent: int = 0
    name: str = ""
    detail: str = ""
    count: int = 1
    ns: int = 0
    amount: int = 0
    peak: int = 0
    first_ns: int = 0
    last_ns: int = 0
    flops: int = 0
    bytes: int = 0
    live_bytes: int = 0


def rows(path, kind):
    lines = (line.split("\t") for line in Path(path).read_text().split("\n"))
    return [line[1:] for line in lines if line[0] == kind]


def sites(path, kind=None):
    found = (Site(k, int(p), n, d, *map(int, rest)) for k, p, n, d, *rest in rows(path, "site"))
    return [site for site in found if kind in (None, site.kind)]


def construct(folder, made, **facts):
    """A second of a job, with one span for each site."""
    facts = {
        "length_ns": 1000 * MS,
        "cores": 8,
        "flops_per_s": 10**11,
        "bytes_per_s": 10**10,
    } | facts
    lines = [
        ("stoker-profile", 1),
        *(("fact", *fact) for fact in facts.items()),
        ("lane", "tile 1"),
    ]
    lines += [("site", *site) for site in made]
    lines += [("span", number, 0, number * MS, MS) for number in range(1, len(made) + 1)]
    path = folder / "made.profile"
    path.write_text("".join("\t".join(map(str, line)) + "\n" for line in [*lines, ["end"]]))
    return path


def run_report(*words, code=0):
    done = subprocess.run([STOKER, "report", *words], capture_output=True, timeout=60)
    assert done.returncode == code, done.stderr
    return (done.stderr if code else done.stdout).decode()


def report(*words):
    return json.loads(run_report("--json", *words))
