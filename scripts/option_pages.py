"""Rewrites the tables of options in docs/ from the library's own. With --check it only compares."""

import enum
import sys
from collections.abc import Iterable
from pathlib import Path

from stoker import _options

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- scripts/option_pages.py writes the rest of this page. -->\n"


def table(title: str, heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([f"\n## {title}\n", lines[0], "|---" * len(heads) + "|", *lines[1:], ""])


def native_row(option: _options.AttributeMetadata) -> list[str]:
    default = option.default.value if isinstance(option.default, enum.Enum) else option.default
    takes = ", ".join(f"`{choice}`" for choice in option._choices) or option._kind
    per_program = f"`{option._compile_option}`" if option._compile_option else ""
    return [f"`{option.name}`", takes, f"`{default!r}`", option._help, per_program]


def native_tables() -> str:
    sections: dict[str, list[list[str]]] = {}
    for option in sorted(_options.table().values(), key=lambda option: option.name.split(".")[:-1]):
        category = option.name.rpartition(".")[0]
        sections.setdefault(category or "Top level", []).append(native_row(option))
    heads = ["Option", "Takes", "Default", "Meaning", "For one program"]
    return "".join(table(title, heads, rows) for title, rows in sections.items())


def main() -> None:
    for name, tables in {"options.md": native_tables()}.items():
        before = (DOCS / name).read_text()
        after = before.partition(MARK)[0] + MARK + tables
        if "--check" not in sys.argv:
            (DOCS / name).write_text(after)
        elif after != before:
            sys.exit(f"docs/{name} is out of date: run scripts/option_pages.py")


if __name__ == "__main__":
    main()
