"""Writes docs/ops.md from the tables in the C sources and the recorded results of JAX's tests."""

import argparse
import collections
import json
import re
import textwrap
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from run import FILES, summarise

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGE, RESULTS = ROOT / "docs/ops.md", HERE / "results.json"

# The element types that each type rule of the op table allows, if not all.
TYPES_OF_RULES = {
    "bits": "bool, integer",
    "integers": "integer",
    "numbers": "integer, float, complex",
    "reals": "integer, float",
    "rng_bit_generator": "integer, float",
    "rng": "bool, integer, float",
    "top_k": "bool, integer, float",
    "floats": "float",
    "is_finite": "float",
    "reduce_precision": "float",
    "inexact": "float, complex",
    "real_part": "float, complex",
    "cholesky": "float, complex",
    "triangular_solve": "float, complex",
    "make_complex": "float32, float64",
    "fft": "float32, float64, complex",
    "after_all": "token",
}
TYPES_OF_OPS = {"abs": TYPES_OF_RULES["numbers"]}
KINDS = {
    "BOOL": "bool",
    "SIGNED": "integer",
    "UNSIGNED": "integer",
    "FLOAT": "float",
    "COMPLEX": "complex",
}


def rows(source: str, pattern: str) -> list[Any]:
    return re.findall(pattern, (ROOT / "src" / source).read_text())


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names)))


def table(heading: str, lines: Iterable[Iterable[object]]) -> str:
    body = (" | ".join(map(str, line)) for line in lines)
    return "\n".join(
        [
            f"| {heading} |",
            "|---" * len(heading.split("|")) + "|",
            *(f"| {line} |" for line in body),
        ]
    )


def grouped(heading: str, pairs: Iterable[tuple[str, str]]) -> str:
    groups = collections.defaultdict(list)
    for group, name in pairs:
        groups[group].append(name)
    return table(heading, [(group, listed(names)) for group, names in sorted(groups.items())])


def counts(results: dict[str, Any], files: list[str]) -> str:
    lines: list[list[Any]] = [
        [
            f"`{name}`",
            row["passed"],
            row["passed"] + len(row["short"]),
            row["as_cpu"],
            row["generated"],
        ]
        for name in files
        if (row := results.get(name))
    ]
    total = ["All", *(sum(line[i] for line in lines) for i in (1, 2, 3)), ""]
    return table(
        "File | Pass on Stoker | Counted | Passes as a CPU | Generated cases", [*lines, total]
    )


def causes(results: dict[str, Any]) -> str:
    known = tomllib.loads((HERE / "causes.toml").read_text())
    found = collections.defaultdict(list)
    for name, row in results.items():
        for case, message in row["short"].items():
            matches = (c for c in known["cause"] if re.search(c["match"], f"{case}: {message}"))
            cause = next(matches, None)
            if cause is None:
                raise SystemExit(f"causes.toml does not explain {name} {case}: {message}")
            found[name, cause["text"]].append(re.sub(r"^\w+::|\d+$|_[a-z_]+=.*", "", case))
    return table(
        "File | Cases | Tests | Cause",
        [
            (f"`{name}`", len(cases), listed(cases) if len(set(cases)) < 5 else "Various", text)
            for (name, text), cases in found.items()
        ],
    )


def render() -> str:
    ops = rows("ir/ops.h", r'X\(\w+, "(\w+)", \w+, [\w| ]+, (\w+)\)')
    dtypes = rows("base/dtype.c", r'\{"(\w+)", \d+, \d+, STK_KIND_(\w+)\}')
    read = set(rows("ir/bytecode/vhlo_ops.c", r'\{"(\w+)_v\d+",'))
    targets = rows("ir/targets.h", r'X\("([\w.]+)"')
    targets += rows("ir/bytecode/vhlo_ops.c", r'stk_bytes_are\(target, "([\w.]+)"\)')
    results = json.loads(RESULTS.read_text())
    typed = [(TYPES_OF_OPS.get(op) or TYPES_OF_RULES.get(rule, "all"), op) for op, rule in ops]
    return (
        (HERE / "page.md")
        .read_text()
        .format(
            types=grouped("Kind | Types", [(KINDS[k], name) for name, k in dtypes if k in KINDS]),
            ops=grouped("Types | Ops", typed),
            rewritten=textwrap.fill(listed(read - {op for op, _ in ops} - {"func"}), 100),
            targets=textwrap.fill(listed(t for t in targets if not t.startswith("stoker.")), 100),
            counts=counts(results, FILES),
            other_counts=counts(results, sorted(set(results) - set(FILES))),
            causes=causes(results),
        )
    )


def record(folder: Path) -> None:
    results = json.loads(RESULTS.read_text())
    for saved in sorted(folder.glob("*.json")):
        run = json.loads(saved.read_text())
        passed, as_cpu, short = summarise(run["outcomes"])
        brief = {case: re.sub(r" at /\S+", "", text)[:120] for case, text in short.items()}
        results[saved.stem] = {
            "generated": run["generated"],
            "passed": passed,
            "as_cpu": as_cpu,
            "short": brief,
        }
    RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, help="take new results from run.py's output folder")
    parser.add_argument("--check", action="store_true", help="only say whether the page is stale")
    args = parser.parse_args()
    if args.record:
        record(args.record)
    if not args.check:
        PAGE.write_text(render())
    elif PAGE.read_text() != render():
        raise SystemExit("docs/ops.md is stale: run `make ops-page`")


if __name__ == "__main__":
    main()
