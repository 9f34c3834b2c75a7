"""Lists what the manual shows. Run it to rewrite public_names.txt after documenting a name."""

import enum
import functools
import importlib
import importlib.util
import inspect
import os
import pkgutil
import re
import subprocess
import types
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "jax")

import stoker
from stoker import _explain
from stoker.data import _explain as _data_explain

PINNED = Path(__file__).with_name("public_names.txt")
ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build/dev"

BORROWED = (
    r"stoker\.(data(?!\.(benchmark|Dataset\.explain))|dtypes|errors|image|io|ipu|ops|tf|tfds|train"
    r"|config\.AttributeMetadata)\b"
)

# Classes that are returned, though no module offers them.
RESULTS = {
    "stoker.explain()": _explain.Explanation,
    "stoker.data.benchmark()": _data_explain.Benchmark,
    "stoker.data.Dataset.explain()": _data_explain.Explanation,
    "stoker.data.Dataset.explain().stages[0]": _data_explain.Stage,
}


def output_of(*command):
    return subprocess.check_output(command, text=True)


def exported_symbols(library):
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    return sorted(line.split()[-1] for line in lines)


def flags():
    command = BUILD / "bin/stoker"
    for name in re.findall(r"^  ([a-z]+) ", output_of(command, "--help"), re.MULTILINE):
        options = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", output_of(command, name, "-h"), re.M)
        yield " ".join(["stoker", name, *(flag for pair in options for flag in pair if flag)])


def is_ours(value):
    return getattr(value, "__module__", "").startswith("stoker")


def arguments(function):
    """Without annotations, and with only the defaults that read the same everywhere."""

    def plain(parameter):
        default = parameter.default
        if not isinstance(default, bool | int | float | str | bytes | None):
            default = default if default is parameter.empty else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    kept = [plain(each) for each in parameters if not re.fullmatch("self|cls|_.+", each.name)]
    return str(inspect.Signature(kept)).replace("Ellipsis", "...")


def members(path, cls):
    if issubclass(cls, enum.Enum):
        yield f"{path}: {' '.join(cls.__members__)}"
        return
    ours = [base for base in cls.__mro__ if is_ours(base)]
    makers = [vars(base).get(name) for base in ours for name in ("__init__", "__new__")]
    yield path + next((arguments(maker) for maker in makers if maker), "")
    offered = next((base for base in ours[1:] if base in SEEN), None)
    if offered:
        yield f"{path} is a {SEEN[offered]}"
        ours = ours[: ours.index(offered)]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    others = [base for base in cls.__mro__ if base.__module__.startswith(("keras", "torch"))]
    names -= {name for base in others for name in dir(base)}  # the framework calls those
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name, None)
        if isinstance(member, type) and is_ours(member):
            yield from describe(f"{path}.{name}", member)
        else:
            is_method = inspect.isroutine(member) and callable(member)
            yield f"{path}.{name}{arguments(member) if is_method else ''}"


SEEN = {}


def describe(path, value):
    if not (isinstance(value, type | types.FunctionType) and is_ours(value)):
        yield path
    elif SEEN.setdefault(value, path) != path:
        yield f"{path} = {SEEN[value]}"
    elif isinstance(value, type):
        yield from members(path, value)
    else:
        yield path + arguments(value)


def python_names():
    """The `__all__`, or if lazy the `__dir__`, of each module without a leading underscore."""
    SEEN.clear()
    folders = [(stoker.__path__[0], "stoker")]
    modules = ["stoker"]
    for folder, package in folders:
        for found in pkgutil.iter_modules([folder]):
            if not found.name.startswith("_"):
                modules.append(f"{package}.{found.name}")
                folders += [(f"{folder}/{found.name}", modules[-1])] * found.ispkg
    if not importlib.util.find_spec("torch"):
        modules.remove("stoker.torch")
    for name in sorted(modules, key=lambda name: (name.startswith("stoker.ipu"), name)):
        module = importlib.import_module(name)
        names = {*vars(module).get("__all__", ()), *vars(module).get("__dir__", list)()}
        assert names, f"{name} needs an __all__, or a name that starts with an underscore"
        for member in sorted(names):
            yield from describe(f"{name}.{member}", getattr(module, member))
    for path, cls in RESULTS.items():
        yield from members(path, cls)


def offered_names():
    yield from exported_symbols(BUILD / "libstoker.so")
    yield from flags()
    yield from (f"option {name}" for name in sorted(stoker.Config()._options()))
    yield from (line for line in python_names() if not re.match(r"stoker\.tf\.\w+ = ", line))


@functools.cache
def shown_words():
    """Those in the code of the user's pages, and in the examples."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    texts = [page.read_text() for page in pages if page.stem != "architecture"]
    code = [span for text in texts for span in re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)]
    code += [path.read_text() for path in ROOT.glob("examples/*.py")]
    return set(re.findall(r"\w+", " ".join(code)))


def is_shown(line):
    """The C headers, `--help` and the table of options document themselves."""
    path = re.match(r"stoker\.(?:\w+(?:\(\)|\[0\])?\.)*(\w+)", line)
    if not path:
        return True
    owners = re.findall(r"\.([A-Z]\w*)\.", path[0])
    is_returned = path[0].startswith("stoker.data.Iterator")  # by iter(dataset)
    return {path[1], *([] if is_returned else owners)} <= shown_words()


def is_borrowed(line):
    """TensorFlow's or Graphcore's name, which stays for as long as it is theirs."""
    return bool(re.match(BORROWED, line))


if __name__ == "__main__":
    pinned = set(PINNED.read_text().splitlines())
    lines = [line for line in offered_names() if line in pinned or is_shown(line)]
    assert importlib.util.find_spec("torch"), "install PyTorch, or stoker.torch would be dropped"
    PINNED.write_text("".join(f"{line}\n" for line in lines))
