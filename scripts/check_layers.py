"""Checks that each folder of C sources includes only itself and the folders before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["stoker", "base", "io", "ir", "kernels", "compiler", "runtime", "data"]
DOORS = ["pjrt", "cli", "python"]  # each may use every layer, and no other door

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def may_include(folder: str, header: str) -> bool:
    parts = header.split("/")
    if ".." in parts:
        return False
    if parts[0] == folder or parts[0] not in LAYERS + DOORS:
        return True
    return parts[0] in (LAYERS if folder in DOORS else LAYERS[: LAYERS.index(folder)])


def violations(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("include/**/*.[ch]"), *root.glob("src/**/*.[ch]")]):
        name = path.relative_to(root)
        folder = name.parts[1]
        if folder not in LAYERS + DOORS:
            yield f"{name}: {folder} is not one of the layers"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and not may_include(folder, match[1]):
                yield f"{name}:{number}: {folder} may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1])) or None)
