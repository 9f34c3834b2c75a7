"""Runs Stoker and its peers on the workloads, in alternating order, and prints them side by side.

Each run is a fresh process, and each figure is the median over the rounds. Use an idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
RECORDS = "{records}"  # in a command: the folder that make_records.py filled

Result = dict[str, float]


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str]  # a workload that prints one line of JSON for each row
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    scale: float = 1
    better: str | None = None  # "higher" or "lower"; None for a value that should agree


@dataclass(frozen=True)
class Section:
    contenders: Sequence[Contender]  # Stoker first
    metrics: Sequence[Metric]
    rows: Sequence[str] = ()  # the workload's arguments; none if it does one thing
    peer_rows: dict[str, str] = field(default_factory=dict)  # what peers run in a row's place


ON_STOKER = {"JAX_PLATFORMS": "stoker,cpu", "KERAS_BACKEND": "jax"}
ON_XLA = {"JAX_PLATFORMS": "cpu", "KERAS_BACKEND": "jax"}
ON_TENSORFLOW = {"KERAS_BACKEND": "tensorflow"}
RATE = Metric("records_per_s", "thousand records a second", 1e-3, "higher")
STEP = Metric("step_s", "ms a step", 1e3, "lower")
COMPILE = Metric("compile_s", "ms to compile", 1e3, "lower")
MODELS = ["tabular", "cnn", "separable", "transformer", "lstm"]
PLANNED = Metric("planned_bytes", "MB of workspace", 1e-6, "lower")
RESIDENT = Metric("resident_bytes", "MB more resident", 1e-6, "lower")
# The models' own products, then square ones. See gemm.py for the notation.
PRODUCTS = [
    *("2048x640x256", "2048x256x128", "640tx2048x256", "2048x128x256t"),
    *("128x3136x128", "128x128x3136t", "32768x32x64", "8192x128x128", "128tx8192x128"),
    *("2048x128x384", "2048x512x128", "2048x128x2048", "128tx2048x2048"),
    *("32x128x512", "32x512x128t", "128tx32x512"),
    *(f"{n}x{n}x{n}" for n in (64, 128, 256, 512, 1024, 2048)),
]


def with_flags(flags: str) -> dict[str, str]:
    return ON_STOKER | {"STOKER_FLAGS": flags}


# Stoker runs each pipeline as it was first written, and tf.data its fastest form of the same job.
TUNED = dict.fromkeys(["first", "second", "final"], "final_tuned")
TUNED |= {"gzip": "gzip_tuned", "clicks": "clicks_tuned", "jpeg": "jpeg"}


def against_xla(workload: str) -> list[Contender]:
    return [Contender("Stoker", [workload], ON_STOKER), Contender("XLA:CPU", [workload], ON_XLA)]


def against_tensorflow(workload: str) -> list[Contender]:
    return [
        Contender("Stoker", [workload, "stoker.tf", RECORDS], ON_STOKER),
        Contender("TensorFlow", [workload, "tensorflow", RECORDS], ON_TENSORFLOW),
    ]


def feeds(*names: str) -> list[Contender]:
    """Stoker against itself."""
    variants = zip(names, ["with", "without", "one-core"], strict=False)
    return [Contender(name, ["feeds.py", how, RECORDS], ON_STOKER) for name, how in variants]


def scaling(how: str) -> Section:
    names = {f"two {how}": how, "one core": "one-core", "two tiles": "two-tiles"}
    names["two jobs"] = "apart"
    contenders = [Contender(name, ["scale_out.py", word]) for name, word in names.items()]
    rate = Metric("examples_per_s", "examples a second", better="higher")
    return Section(contenders, [rate], ["cnn"])


LARGE = ["resnet50", "mobilenet", "bert", "gpt2", "recommender", "decode", "decode_bf16"]
LARGE += ["bert_bf16"]
AVX2 = {
    "STOKER_FLAGS": "--compiler.kernels=avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def against_all(family: str, environment: dict[str, str]) -> list[Contender]:
    return [
        Contender("Stoker", [f"{family}_jax.py"], ON_STOKER | environment),
        Contender("PyTorch", [f"{family}_torch.py"], environment),
        Contender("torch.compile", [f"{family}_torch.py", "--compile"], environment),
        Contender("XLA:CPU", [f"{family}_jax.py"], ON_XLA | environment),
    ]


OPS = """int8_product bf16_product bf16_embedding_gradient f16_segment_sum vmapped_segment_sum
f64_exp_tanh f64_logsumexp u32_cumsum complex_sum reversed_loop batched_solve batched_cholesky
batched_expm scan_of_solves vmapped_ode searchsorted nearest_resize integer_division"""


def beside_xla(workload: str, rows: Sequence[str]) -> Section:
    """For a workload that times both back ends in one process."""
    metrics = [
        STEP,
        Metric("speed_up", "over XLA:CPU", better="higher"),
        Metric("error", "difference"),
    ]
    return Section([Contender("Stoker", [workload], ON_STOKER)], metrics, rows)


SECTIONS = {
    "ops": beside_xla("ops_jax.py", OPS.split()),
    "libraries": beside_xla("libraries_jax.py", ["diffrax_gradient", "nuts"]),
    "hub-libraries": Section(
        against_xla("hub_keras.py"),
        [STEP, Metric("sum", "sum of the result")],
        [f"{job}_{x}" for job in ("generate", "embed") for x in ("float32", "bfloat16", "int8")],
    ),
    "media": Section(
        against_tensorflow("media.py"), [RATE], ["imagenet", "bucketed", "packed", "log_mel"]
    ),
    "image-peers": Section(
        [
            against_tensorflow("media.py")[0],
            *(
                Contender(name, ["image_peers.py", name, RECORDS])
                for name in ("libjpeg", "dali", "grain", "tfrecord")
            ),
        ],
        [RATE],
        ["imagenet"],
    ),
    "tensorflow": Section(
        [
            Contender("Stoker", ["cnn_tensorflow.py", "stoker"]),
            Contender("through JAX", ["cnn_tensorflow.py", "jax"]),
            Contender("TensorFlow", ["cnn_tensorflow.py", "tensorflow"]),
        ],
        [STEP, Metric("loss", "mean loss")],
        ["loop", "fit"],
    ),
    "large-torch": Section(
        against_all("large", {}),
        [
            STEP,
            COMPILE,
            Metric("workspace_mb", "MB of workspace", better="lower"),
            Metric("loss_3", "loss after 3 steps"),
        ],
        LARGE,
    ),
    "limits": Section(
        [Contender("this machine", ["limits.py"])],
        [Metric("gflops", "GFLOP/s"), Metric("read_gb_per_s", "GB/s read")],
    ),
    "simulated": Section(
        [Contender(f"{n} tiles", ["simulated.py", str(n)], ON_STOKER) for n in (2, 16, 64)],
        [Metric("speed_up", "estimated speed-up"), Metric("workspace_mb", "MB of workspace")],
        LARGE[:4],
    ),
    "busy": Section(
        [Contender("Stoker", ["busy.py"], ON_STOKER)],
        [Metric("ratio", "step, beside over alone"), STEP],
        ["transformer"],
    ),
    "fit": Section(against_tensorflow("fit_keras.py"), [RATE, Metric("accuracy", "accuracy")]),
    "pipelines": Section(against_tensorflow("pipelines.py"), [RATE], list(TUNED), TUNED),
    "pipelines-as-written": Section(
        against_tensorflow("pipelines.py"), [RATE, Metric("sum", "sum of all values")], list(TUNED)
    ),
    "remote": Section(
        [
            Contender("50 ms a request", ["remote.py", "0.05", RECORDS]),
            Contender("no latency", ["remote.py", "0", RECORDS]),
        ],
        [RATE],
        ["interleaved", "in_turn"],
    ),
    "models": Section(
        against_xla("models_jax.py"),
        [STEP, COMPILE, Metric("loss_5", "loss after 5 steps")],
        MODELS,
    ),
    "loops": Section(
        against_xla("loops_jax.py"),
        [STEP, COMPILE, Metric("sum", "sum of the results")],
        ["kalman", "pendulums", "collatz"],
    ),
    "input_measures": Section(feeds("after", "before"), [STEP], ["prefetch", "uint8"]),
    "io_tile": Section(
        feeds("an I/O tile", "shared tiles", "one core"),
        [
            Metric("ratio", "step over the slower part", better="lower"),
            Metric("step_s", "ms a step", 1e3),  # each process sizes its own compute
            Metric("input_s", "ms of input alone", 1e3),
            Metric("compute_s", "ms of compute alone", 1e3),
        ],
        ["io_tile"],
    ),
    "repeat": Section(
        feeds("loops.repeat", "from Python"),
        [Metric("step_s", "microseconds a step", 1e6, "lower")],
        ["trivial"],
    ),
    "infeed": Section(feeds("records", "synthetic"), [STEP], ["tabular"]),
    "verdicts": Section(
        [
            Contender("advice followed", ["profiled.py", "advised"], ON_STOKER),
            Contender("as written", ["profiled.py", "written"], ON_STOKER),
        ],
        [STEP, Metric("right", "1 if the verdict was right")],
        ["reading", "parsing", "copy", "compute"],
    ),
    "profiling": Section(
        [Contender("Stoker", ["profiled.py", "overhead"], ON_STOKER)],
        [Metric("ratio", "step, profiled over not"), STEP],
        MODELS,
    ),
    "gemm": Section(
        [
            Contender(name, ["gemm.py", name], ON_STOKER)
            for name in ("Stoker", "OpenBLAS", "oneDNN")
        ],
        [Metric("gflops", "GFLOP/s", better="higher")],
        PRODUCTS,
    ),
    "tiles": Section(
        [
            Contender("two tiles", ["models_jax.py"], with_flags("--compiler.tiles=2")),
            Contender("one tile", ["models_jax.py"], with_flags("--compiler.tiles=1")),
        ],
        [STEP],
        ["cnn", "transformer"],
    ),
    "replicas": scaling("replicas"),
    "processes": scaling("processes"),
    "pipelined": Section(
        [
            Contender(name, ["pipelined.py", how], ON_STOKER)
            for name, how in [
                ("two stages", "pipeline"),
                ("one core", "one-core"),
                ("1 core whole", "one-core-whole"),
                ("2 cores whole", "one-unit"),
            ]
        ],
        [STEP, Metric("moved", "change of the weights")],
        ["mlp", "cnn"],
    ),
    "memory": Section(against_xla("footprint_jax.py"), [PLANNED, RESIDENT], MODELS),
    "depth": Section(
        against_xla("footprint_jax.py"), [COMPILE], ["transformer-2", "transformer-20"]
    ),
    "recompute": Section(
        [
            Contender("recomputing", ["footprint_jax.py"], with_flags("--allow_recompute")),
            Contender("keeping", ["footprint_jax.py"], ON_STOKER),
        ],
        [PLANNED, STEP],
        ["transformer-12"],
    ),
    "torch": Section(against_all("models", {}), [STEP], MODELS),
    "avx2-torch": Section(against_all("models", AVX2), [STEP], MODELS),
}


def run_workload(command: Sequence[str], environment: dict[str, str]) -> list[Result]:
    finished = subprocess.run(
        [sys.executable, WORKLOADS / command[0], *command[1:]],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        sys.exit(f"{finished.stderr}\n{' '.join(command)} failed with status {finished.returncode}")
    return [json.loads(line) for line in finished.stdout.splitlines() if line.startswith("{")]


def ensure_records(folder: Path) -> None:
    """The folder gets its name only when it is complete."""
    if folder.exists():
        return
    print(f"Writing the records to {folder}", file=sys.stderr)
    partial = folder.with_name(f"{folder.name}.partial")
    run_workload(["make_records.py", str(partial)], {})
    partial.rename(folder)


def measure(
    section: Section, rows: Sequence[str], rounds: int, records: Path
) -> dict[str, list[list[Result]]]:
    """For each contender and each round, one result for each row."""
    if any(RECORDS in contender.command for contender in section.contenders):
        ensure_records(records)
    results: dict[str, list[list[Result]]] = {each.name: [] for each in section.contenders}
    for turn in range(rounds):
        for contender in section.contenders[:: -1 if turn % 2 else 1]:
            print(f"  round {turn + 1} of {rounds}: {contender.name}", file=sys.stderr)
            command = [str(records) if word == RECORDS else word for word in contender.command]
            renamed = {} if contender is section.contenders[0] else section.peer_rows
            own = [renamed.get(row, row) for row in rows]
            distinct = list(dict.fromkeys(own))
            printed = run_workload([*command, *distinct], contender.environment)
            results[contender.name].append([printed[distinct.index(row)] for row in own] or printed)
    return results


def verdict(metric: Metric, ours: float, theirs: float) -> str:
    if not (ours and theirs):
        return "-"
    if metric.better is None:
        return f"{ours / theirs - 1:+.2%}"
    return f"{ours / theirs if metric.better == 'higher' else theirs / ours:.2f}x"


def table(metric: Metric, rows: Sequence[str], results: dict[str, list[list[Result]]]) -> str:
    medians = {
        name: [
            statistics.median(turn[index][metric.key] for turn in turns) * metric.scale
            for index in range(len(rows))
        ]
        for name, turns in results.items()
        if metric.key in turns[0][0]
    }
    us, *peers = medians
    if metric.better and len(peers) > 1:
        best = max if metric.better == "higher" else min
        medians["best peer"] = [best(row) for row in zip(*map(medians.get, peers), strict=True)]
        peers.append("best peer")
    if metric.better and len(rows) > 1 and all(min(column) > 0 for column in medians.values()):
        rows = [*rows, "geometric mean"]
        medians = {name: [*each, statistics.geometric_mean(each)] for name, each in medians.items()}
    relation = "speed-up" if metric.better else "difference"
    lines = [[metric.title, us, *(cell for peer in peers for cell in (peer, relation))]]
    for index, row in enumerate(rows):
        ours = medians[us][index]
        lines.append([f"  {row}", f"{ours:.5g}"])
        for peer in peers:
            theirs = medians[peer][index]
            lines[-1] += [f"{theirs:.5g}", verdict(metric, ours, theirs)]
    return "\n".join(f"{name:<28}" + "".join(f"{c:>14}" for c in cells) for name, *cells in lines)


def selection(text: str) -> tuple[str, Sequence[str]]:
    name, _, chosen = text.partition(":")
    if name not in SECTIONS:
        raise argparse.ArgumentTypeError(f"no section {name!r}; there are {', '.join(SECTIONS)}")
    known = SECTIONS[name].rows
    rows = chosen.split(",") if chosen else known
    for row in rows:
        if row not in known:
            listed = ", ".join(known) or "none"
            raise argparse.ArgumentTypeError(f"no row {row!r} in {name}; it has {listed}")
    return name, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        type=selection,
        metavar="SECTION[:ROW,...]",
        help=f"any of {', '.join(SECTIONS)} (default: fit models)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument(
        "--records",
        type=Path,
        default=WORKLOADS.parents[1] / "build/records",
        help="the folder of input records, written if absent (default: build/records)",
    )
    parser.add_argument(
        "--without", action="append", default=[], metavar="PEER", help="leave a peer out"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name, rows in options.sections or map(selection, ["fit", "models"]):
        print(f"== {name}", flush=True)
        kept = [each for each in SECTIONS[name].contenders if each.name not in options.without]
        results = measure(
            replace(SECTIONS[name], contenders=kept), rows, options.rounds, options.records
        )
        for metric in SECTIONS[name].metrics:
            print(table(metric, rows or [name], results), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
