"""Checks the order of the C folders and of Python's packages, that no Python modules import each
other in a circle, and that a framework's private modules are named in one file."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# In each order, a layer may use those before it. Layers that `|` joins may not use each other.
# "." is the folder's own files. A folder that has no row here is one layer with its sub-folders.
C_ORDERS = {
    "": "stoker base platform io ir kernels plan codegen compiler explain runtime data trainer "
    "pjrt|cli|python",
    "io": ". memory compression|images records remote",
    "compiler": ". graph|lower|schedule",
    "runtime": "host queues reference profile processes device distributed calls exec executable",
    "data": "columns plan iterator ops stages .",
}
# These sources run the stages in the folders beside them. Their headers stay below those.
C_DRIVERS = ("src/compiler/compile.c",)

PYTHON_ORDER = (
    "_core|_imports|_nest|_queues|errors _dtypes|_identity|_seeds _arrays ops dtypes image io "
    "train data tf|tfds|torch _config _jax _explain|config _device loops replicas custom_ops nn "
    "_keras _tensorflow _strategy layers pipelining ipu ."
)
PRIVATE_MODULES = {
    r"jax(lib)?\._": "_jax/private.py",
    r"keras\.src": "_keras/private.py",
    r"tensorflow\.(python|compiler)": "_tensorflow/private.py",
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def ranks(order: str) -> dict[str, int]:
    return {name: rank for rank, names in enumerate(order.split()) for name in names.split("|")}


def may_use(order: str, user: str, used: str) -> bool:
    rank = ranks(order)
    return user == used or (user in rank and used in rank and rank[used] < rank[user])


def layers_of(parts: tuple[str, ...]) -> tuple[str, str]:
    """The folder and the sub-folder of a path under src or include."""
    return parts[0], parts[1] if len(parts) > 2 else "."


def may_include(source: Path, header: str) -> bool:
    parts = tuple(header.split("/"))
    if ".." in parts:
        return False
    (folder, inner), (its_folder, its_inner) = layers_of(source.parts[1:]), layers_of(parts)
    if its_folder != folder:
        return its_folder not in ranks(C_ORDERS[""]) or may_use(C_ORDERS[""], folder, its_folder)
    is_free = folder not in C_ORDERS or source.as_posix() in C_DRIVERS
    return is_free or may_use(C_ORDERS[folder], inner, its_inner)


def c_violations(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("include/**/*.[ch]"), *root.glob("src/**/*.[ch]")]):
        name = path.relative_to(root)
        folder, inner = layers_of(name.parts[1:])
        if folder not in ranks(C_ORDERS[""]):
            yield f"{name}: {folder} is not one of the layers"
        elif inner not in ranks(C_ORDERS.get(folder, inner)):
            yield f"{name}: {folder}/{inner} is not one of the layers"
        else:
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if (match := INCLUDE.match(line)) and not may_include(name, match[1]):
                    yield f"{name}:{number}: may not include {match[1]}"


def imports_of(tree: ast.AST, modules: set[str]) -> Iterator[tuple[int, str]]:
    """Also those in functions, those for types alone, and import_module of a fixed name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                full = f"{node.module}.{alias.name}"
                yield node.lineno, full if full in modules else str(node.module)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = (arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant))
            yield from ((node.lineno, str(name)) for name in names)


def python_layer(module: str) -> str:
    return [*module.split("."), "."][1]


def python_violations(root: Path) -> Iterator[str]:
    package = root / "python/stoker"
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in sorted([*package.rglob("*.py"), *package.glob("*.pyi")])
    }
    paths = {module.removesuffix(".__init__"): path for module, path in paths.items()}
    graph: dict[str, list[str]] = {module: [] for module in paths}
    for module, path in paths.items():
        name, text, layer = path.relative_to(root), path.read_text(), python_layer(module)
        for pattern, home in PRIVATE_MODULES.items():
            if (match := re.search(pattern, text)) and path != package / home:
                yield f"{name}: only {home} may name {match[0]}"
        if layer not in ranks(PYTHON_ORDER):
            yield f"{name}: {layer} is not one of the layers"
            continue
        for number, used in sorted(set(imports_of(ast.parse(text), set(paths)))):
            if used in paths and used != module:
                graph[module].append(used)
                if not may_use(PYTHON_ORDER, layer, python_layer(used)):
                    yield f"{name}:{number}: may not import {used}"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"these import each other in a circle: {', '.join(sorted(set(error.args[1])))}"


if __name__ == "__main__":
    checkout = Path(__file__).resolve().parents[1]
    sys.exit("\n".join([*c_violations(checkout), *python_violations(checkout)]) or None)
