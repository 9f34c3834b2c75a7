"""Rewrites the tables of options in docs/ from the library's own. With --check it only compares."""

import enum
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

from stoker._config import options as _options
from stoker.ipu._config import names

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- scripts/option_pages.py writes the rest of this page. -->\n"


# How the IPU's options and flags differ here, where they work at all.
DIFFERENCES = {
    "norms.use_stable_statistics": "It is on by default",
    "auto_select_ipus": "Divides all the cores among the units; it locks none, so never waits",
    "compilation_poplar_options": "Only the `autoReport` options act: they record a profile",
    "select_ipus": "The IDs are those of `stoker devices`, and locks bind only Stoker",
    "selection_order": "Orders the units, and so picks the cores of the I/O tiles",
    "serialization_output_folder": "Writes `.stoker` files",
    "floating_point_behaviour.esr": "`REPLICA_IDENTICAL_ONLY` is on. It costs time",
    "floating_point_behaviour.nanoo": "Until it is set, float16 overflows to infinity",
    "io_tiles.num_io_tiles": "Counts cores. Too many are scaled from 1472, with a warning",
    "io_tiles.place_ops_on_io_tiles": "Until it is set, I/O tiles are used if there are any",
    "io_tiles.available_memory_proportion": "A share of `io_tiles.staging_bytes`",
    "optimizations.enable_fast_math": "Deprecated: sets `optimizations.math.fast`",
    "experimental.multi_replica_distribution.process_count": "0 takes the launcher's number",
    "experimental.multi_replica_distribution.process_index": "0 takes the launcher's number",
    "executable_cache_path": "Holds portable programs, which compile again when they load",
    "null_data_feed": "Gives zeros. There is no copy to keep",
    "synthetic_data_categories": "`seed` and `hostembedding` have no effect, and warn",
    "optimizations.prefetch_data_streams": "The dataset's own read-ahead remains",
    "log_cycle_count": "Logs the processor's cycle counter, or the model device's estimate",
    "use_ipu_model": "Our own [model](explain.md#the-model-device), which does not count code",
    "ipu_model.version": "May also be `tpu`",
    "device_connection.version": "Checks that programs fit the model of that chip",
    "device_connection.enable_remote_buffers": "Only in the model's accounts",
    "optimizations.minimum_remote_tensor_size": "Only in the model's accounts",
    "max_compilation_threads": "Caps how many programs compile at once",
    "save_interval_report": "Our own CSV",
    "save_vertex_graph": "Shows steps and buffers",
    "tensor_map_file_path": "Our own JSON",
}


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


def ipu_section(title: str, works: dict[str, bool]) -> str:
    rows = [[f"`{n}`", DIFFERENCES[n]] for n in works if works[n] and n in DIFFERENCES]
    idle = ", ".join(f"`{name}`" for name in works if not works[name])
    rest = textwrap.fill(f"These have no effect: {idle}. The others are as on the IPU.", 100)
    return f"{table(title, ['Name', 'Difference'], rows)}\n{rest}\n"


def ipu_tables() -> str:
    working = {name for name, option in names.options().items() if option._native}
    working.add("compilation_poplar_options")
    options = {name: name in working for name in names.DEFAULTS}
    flags = {name: f"flags.{name}" in _options.table() for name in names.FLAGS}
    return ipu_section("IPUConfig's options", options) + ipu_section("TF_POPLAR_FLAGS", flags)


def main() -> None:
    for name, tables in {"options.md": native_tables(), "from-ipu.md": ipu_tables()}.items():
        before = (DOCS / name).read_text()
        after = before.partition(MARK)[0] + MARK + tables
        if "--check" not in sys.argv:
            (DOCS / name).write_text(after)
        elif after != before:
            sys.exit(f"docs/{name} is out of date: run scripts/option_pages.py")


if __name__ == "__main__":
    main()
