"""Every function of stoker.tf gives TensorFlow's result or fails where that does, at once and in a
map. every_function.py has the calls."""

import functools
import inspect
import re
import warnings
from pathlib import Path

import every_function
import numpy as np
import pytest
from every_function import COMPOSITE_ROWS, INDICES, OPERATORS, PAIRS, POINTWISE, ROWS, TENSORS
from twins import plain

import stoker.tf

# The calls whose outcome differs, under the words of their row in docs/from-tf-data.md.
DIFFERENCES = {
    "for which it has no kernel or conversion": (
        r"^tf\.(abs|negative|sign|pow|math.squared_difference)\(U\b|^-U$|^\(U\) \*\*"
        r"|rint\((H|BF|I|U)\)|(bitwise\.(invert|bitwise_\w+)|multiply)\(B\b|(add|truediv)\(2, X\)"
        r"|decode_csv\(NUMBERS, \[tf|read_file\(\[|adjust_hue\(REAL, -?F\)"
        r"|^(\(X\) [=!]= \([ID]\)|\(I\) [=!]= \(0.5\))$"
    ),
    "An integer that does not fit": r"constant\(300",
    "A size that no value settles": r"reshape\(EMPTY, \[0, -1|map_fn\(tf.abs, EMPTY",
    "`case(exclusive=True)`": r"exclusive=True",
    "`strings.split` at white space": r"strings.split\(\w+, None, \d",
    "`==` and `!=` of shapes": r"^\(X\) .= \(X\[:, :3\]\)",
    "A rewrite that names a group": r"regex_replace\(S, 'a'",
    "The part that a recovered JPEG lacks": r"\(CUT, try_recover",
}
# Calls that need a size when they are traced, in TensorFlow too, and calls that only repeat what
# the operators show of open sizes.
FIXED_SIZES = rf"unstack\(X(, axis=1)?\)|join\(WORDS|^tf\.({'|'.join(POINTWISE.split())})\("

# These have tests of their own: they draw numbers, make datasets, use files or take no tensors.
ELSEWHERE = (
    r"(data|random|train|errors|io\.gfile|compat|config|nest)\.|image\.\w*(random_|sample_)|"
)
ELSEWHERE += r"io\.(write_examples|write_file|matching_files)$"
ELSEWHERE += r"|(print|name_scope|control_dependencies|init_scope|executing_eagerly)$"
ELSEWHERE += r"|type_spec_from_value$"


def calls():
    found = {}
    for names, arguments in [*ROWS.items(), *COMPOSITE_ROWS.items()]:
        for name in names.split():
            found.setdefault(name, []).extend(f"tf.{name}({x})" for x in arguments.split("; "))
    pairs = [re.fullmatch(r"(.+?(?:\[:, None\])?), (.+)", pair) for pair in PAIRS.split("; ")]
    for sign in OPERATORS.split():
        found[sign] = [f"({pair[1]}) {sign} ({pair[2]})" for pair in pairs]
    return found | {"[]": INDICES.split("; ")}


CALLS = calls()


def public_functions(module=stoker.tf, prefix=""):
    found = {}
    for name in module.__all__:
        value = getattr(module, name)
        if re.match(ELSEWHERE, prefix + name + "." * inspect.ismodule(value)):
            continue
        if inspect.ismodule(value):
            found |= public_functions(value, f"{prefix}{name}.")
        elif inspect.isfunction(value):
            found[prefix + name] = value
    return found


def tensors_of(call):
    return {name: TENSORS[name] for name in re.findall(r"\b[A-Z_]+\b", call) if name in TENSORS}


def evaluated(tf, call, tensors):
    result = eval(call, {"tf": tf, "np": np, "__file__": every_function.__file__, **tensors})
    return listed(result)


def listed(value):
    """As an element of a dataset, with the order of a dict's keys, and sparse tensors' parts."""
    if isinstance(value, dict):
        return tuple((key, listed(item)) for key, item in value.items())
    if isinstance(value, tuple | list):
        return (np.int64(len(value)), *map(listed, value))
    if hasattr(value, "dense_shape"):
        return value.indices, value.values, value.dense_shape
    if isinstance(value, bool | int):
        return np.int64(value)
    return "nothing" if value is None else value


def at_once(tf, call):
    return evaluated(tf, call, {name: tf.constant(x) for name, x in tensors_of(call).items()})


def in_a_map(tf, call):
    dataset = tf.data.Dataset.from_tensors({"_": 0, **tensors_of(call)})
    return dataset.map(lambda tensors: evaluated(tf, call, tensors)).get_single_element()


def of_open_sizes(tf, call):
    """Only the ranks are known when it is traced."""
    tensors = {"_": np.int32(0), **tensors_of(call)}
    specs = {name: tf.TensorSpec([None] * x.ndim, x.dtype) for name, x in tensors.items()}
    dataset = tf.data.Dataset.from_generator(lambda: [tensors], output_signature=specs)
    return dataset.map(lambda tensors: evaluated(tf, call, tensors)).get_single_element()


def arrays(value):
    if isinstance(value, list):
        return [array for item in value for array in arrays(item)]
    return [np.char.encode(value).astype(object) if value.dtype.kind in "U" else value]


def outcome(run, tf, call):
    with warnings.catch_warnings(action="ignore"):
        try:
            return arrays(plain(run(tf, call)))
        except Exception as error:
            return error


def mismatch(call, found, expected):
    if isinstance(found, stoker.errors.InternalError | AssertionError | NameError | KeyError):
        return f"fails badly: {found!r}"
    if isinstance(expected, Exception):
        return None if isinstance(found, Exception) else "is accepted"
    if isinstance(found, Exception):
        return f"fails: {found!r}"
    types = [[(x.dtype.name, x.shape) for x in side] for side in (found, expected)]
    if types[0] != types[1]:
        return f"gives {types[0]}, not {types[1]}"
    for a, b in zip(found, expected, strict=True):
        if re.search("encode_(jpeg|png)", call) and a.dtype == object:
            a, b = (np.stack([stoker.tf.io.decode_image(file) for file in x.flat]) for x in (a, b))
        if a.dtype.kind in "fcV":
            share = {"float16": 4e-3, "bfloat16": 3e-2, "float64": 1e-12}.get(a.dtype.name, 2e-5)
            near = np.isclose(a.astype("D"), b.astype("D"), share, share, equal_nan=True)
        elif "image.adjust" in call or "grayscale" in call:  # rounding decides the last level
            near = abs(a.astype(int) - b) <= 1
        else:
            near = np.asarray(a == b)
        if not near.all():
            return f"at {np.argwhere(~near)[:2].tolist()} gives {a[~near][:3]}, not {b[~near][:3]}"
    return None


def differences(call, expected):
    ways = [at_once, in_a_map] + [of_open_sizes] * (not re.search(FIXED_SIZES, call))
    found = {run.__name__: mismatch(call, outcome(run, stoker.tf, call), expected) for run in ways}
    return {way: text for way, text in found.items() if text}


def excuse(call):
    return next((row for row, pattern in DIFFERENCES.items() if re.search(pattern, call)), None)


@pytest.mark.parametrize("name", CALLS)
def test_agrees_with_tensorflow(tensorflow, name):
    unexcused = (call for call in CALLS[name] if not excuse(call))
    found = {call: differences(call, outcome(at_once, tensorflow, call)) for call in unexcused}
    assert not {call: ways for call, ways in found.items() if ways}


def test_every_difference_is_documented():
    page = (Path(__file__).parents[4] / "docs/from-tf-data.md").read_text()
    rows = [line for line in page.splitlines() if line.startswith("|")]
    for words, pattern in DIFFERENCES.items():
        assert any(words in row for row in rows), words
        assert any(re.search(pattern, call) for group in CALLS.values() for call in group), words


def test_every_function_has_a_row():
    def function(name):
        return functools.reduce(getattr, name.split("."), stoker.tf)

    called = {function(name) for names in ROWS | COMPOSITE_ROWS for name in names.split()}
    assert not [name for name, value in public_functions().items() if value not in called]
