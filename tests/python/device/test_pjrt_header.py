"""Our declarations of PJRT against the real header, which TensorFlow's package ships.

A C program prints each side's layouts; they cannot share one, as their names clash.
"""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
OURS = ROOT / "src/pjrt/abi.h"
SOURCES = [path.read_text() for path in sorted(OURS.parent.glob("*.c"))]
AGGREGATE_CLASSES = {12, 13}  # of __builtin_classify_type
POINTER_CLASS = 5

# The structs that calls refer to. Those of the calls themselves are found in the sources.
NESTED = {
    "PJRT_NamedValue": "pjrt_named_value",
    "PJRT_Program": "pjrt_program",
    "PJRT_ExecuteOptions": "pjrt_execute_options",
    "PJRT_Buffer_MemoryLayout": "pjrt_layout",
}


def without_comments(path):
    return re.sub(r"//.*|(?s:/\*.*?\*/)", "", path.read_text())


def members(body):
    """The names in a struct, with those of an anonymous union and not those of an inner struct."""
    body = re.sub(r"struct \{[^{}]*\}", "inner", body)
    return re.findall(
        r"(\w+)(?:\[\w+\])?\s*[,;]", re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body, flags=re.S)
    )


def evaluate(header, include, expressions, folder):
    """Each list of C expressions as a list of numbers."""
    lines = [f'printf("%zu ", (size_t)({item}));' for items in expressions for item in items]
    source = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {" ".join(lines)} }}'
    compiler = [os.environ.get("CC", "cc"), "-xc", "-", "-o", folder / "print"]
    subprocess.run(
        [*compiler, *(f"-I{path}" for path in include)], input=source.encode(), check=True
    )
    numbers = map(int, subprocess.check_output(folder / "print").split())
    return [[next(numbers) for _ in items] for items in expressions]


def layouts(header, include, bodies, folder):
    """For each struct, the (offset, size, kind) of its members."""
    places = [(name, member) for name, body in bodies.items() for member in members(body)]
    expressions = [
        [
            f"offsetof({s}, {m})",
            f"sizeof((({s} *)0)->{m})",
            f"__builtin_classify_type((({s} *)0)->{m})",
        ]
        for s, m in places
    ]
    found = {name: [] for name in bodies}
    for (name, _), numbers in zip(
        places, evaluate(header, include, expressions, folder), strict=True
    ):
        found[name].append(tuple(numbers))
    return found


@pytest.fixture(scope="module")
def include():
    spec = importlib.util.find_spec("tensorflow")
    if not spec:
        pytest.skip("TensorFlow is not installed")
    return [Path(spec.origin).with_name("include"), ROOT / "src", ROOT / "include"]


def structs_by_call():
    pairs = {}
    for source in SOURCES:
        for slot, function in re.findall(r"PJRT_SET\(\S+,\s+(PJRT_\w+),\s+(\w+)\)", source):
            if function == "stk_pjrt_succeed":  # it reads nothing
                continue
            definition = rf"\b{function}\((?:const )?(pjrt_\w+) \*\w+\) \{{"
            found = re.search(definition, source) or re.search(definition, "".join(SOURCES))
            assert found, f"the argument of {function} is not a struct of abi.h"
            pairs[f"{slot}_Args"] = found[1]
    return pairs


def test_each_function_has_its_slot(include, tmp_path):
    slots = re.findall(
        r"PJRT_\w+", re.search(r"enum \{([^}]*)\} pjrt_slot", without_comments(OURS))[1]
    )
    ours = [f"offsetof(pjrt_api, functions[{slot}])" for slot in slots]
    theirs = [f"offsetof(PJRT_Api, {slot})" for slot in slots]
    assert len(slots) > 60
    assert evaluate(OURS, include, [ours], tmp_path) == evaluate(
        "xla/pjrt/c/pjrt_c_api.h", include, [theirs], tmp_path
    )


def test_each_member_lies_where_the_header_has_it(include, tmp_path):
    header = include[0] / "xla/pjrt/c/pjrt_c_api.h"
    pairs = structs_by_call() | NESTED
    our_bodies = {
        n: b
        for b, n in re.findall(
            r"^typedef struct \{(.*?)^\} (\w+);", without_comments(OURS), re.S | re.M
        )
    }
    their_bodies = dict(
        re.findall(r"^(?:typedef )?struct (\w+) \{(.*?)^\}", without_comments(header), re.S | re.M)
    )
    ours = layouts(OURS, include, {name: our_bodies[name] for name in pairs.values()}, tmp_path)
    theirs = layouts(header, include, {name: their_bodies[name] for name in pairs}, tmp_path)
    assert len(pairs) > 60
    del pairs["PJRT_Buffer_UnsafePointer_Args"]  # its answer is a pointer held as an integer
    for their_name, our_name in pairs.items():
        starts = {offset for offset, _, _ in theirs[their_name]}
        ends = {
            end
            for offset, size, _ in theirs[their_name]
            for end in (offset + size, -(-(offset + size) // 8) * 8)
        }
        scalars = {
            (offset, size, kind == POINTER_CLASS) for offset, size, kind in theirs[their_name]
        }
        for offset, size, kind in ours[our_name]:
            label = f"{our_name} as {their_name}, at byte {offset}"
            if kind in AGGREGATE_CLASSES or size > 8:  # ours may group several of theirs
                assert offset in starts, label
                assert offset + size in ends, label
            else:
                assert (offset, size, kind == POINTER_CLASS) in scalars, label
