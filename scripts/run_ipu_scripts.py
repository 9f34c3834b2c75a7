"""Runs Graphcore's TensorFlow 2 scripts with their `ipu` import changed, on made-up data.

Usage: run_ipu_scripts.py TENSORFLOW TUTORIALS [NAME...], which are clones of graphcore/tensorflow
and graphcore/tutorials. A script counts if it ends well and its profile shows programs that ran.
"""

import os
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

MOST_FAILURES = 2
# For each clone: the commit, and the scripts by folder.
SCRIPTS = [
    (
        "76e1bca4",
        {
            "tensorflow/compiler/plugin/poplar/docs": "targeting_tf2_example1 "
            "targeting_tf2_example2 targeting_tf2_example3 example_tf2_model_fit "
            "keras_tf2_example1 keras_tf2_example2 keras_tf2_example3 keras_tf2_example7 "
            "keras_tf2_example8 outfeed_example perf_training_example",
        },
    ),
    (
        "e9560d20",
        {
            "simple_applications/tensorflow2/mnist": "mnist",
            "tutorials/tensorflow2/keras/completed_demos": "completed_demo_ipu "
            "completed_demo_faster completed_demo_replicated completed_demo_pipelining",
            "feature_examples/tensorflow2/embeddings": "imdb imdb_single_ipu",
            "tutorials/tensorflow2/infeed_outfeed/completed_code": "mnist_with_feeds "
            "mnist_without_feeds",
            "tech_notes_code/recompilation/tensorflow2": "TF2_recompilation",
        },
    ),
]
EDITS = {
    "from tensorflow.python import ipu": "from stoker import ipu",
    "from tensorflow.python.ipu": "from stoker.ipu",
    "shape=(80)": "shape=(80,)",  # Keras 3 wants a tuple
    # Keras 2 dropped a last axis of one before the loss.
    "Dense(1)(x)": "Flatten()(tf.keras.layers.Dense(1)(x))",
    "Dense(1),": "Dense(1), tf.keras.layers.Flatten(),",
    "[0, 0, 1, 1]": "[0, 0, 1, 1, 1]",
    "step_count = 10_000": "step_count = 200",  # only to save time, like the next
    "steps_per_execution=384": "steps_per_execution=32",
}


def make_up_data(keras: Any) -> None:
    import numpy as np

    rng = np.random.default_rng(0)

    def loader(shape: tuple[int, ...], dtype: type, values: int, classes: int, *labels: int) -> Any:
        x: Any = rng.integers(0, values, (2048, *shape)).astype(dtype)
        y = rng.integers(0, classes, (2048, *labels)).astype(np.uint8)
        return lambda **_: ((x, y), (x, y))

    keras.datasets.mnist.load_data = loader((28, 28), np.uint8, 256, 10)
    keras.datasets.cifar10.load_data = loader((32, 32, 3), np.uint8, 256, 10, 1)
    keras.datasets.imdb.load_data = loader((90,), np.int32, 20000, 2)


def run_here(path: Path) -> None:
    import stoker

    with stoker.profile("profile"):
        exec(compile(path.read_text(), path, "exec"), {"__name__": "__main__"})


def run(name: str, text: str, folder: Path) -> str | None:
    """In a child, which has TensorFlow imported already. Returns what went wrong."""
    for old, new in EDITS.items():
        text = text.replace(old, new)
    (path := folder / f"{name}.py").write_text(text)
    if (child := os.fork()) == 0:
        os.chdir(folder)
        with open("log", "w") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        try:
            run_here(path)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        log_text = (folder / "log").read_text()
        return str([log_text[-2000:], *re.findall(r"(?ms)^[\w.]+Error: .*", log_text)][-1])
    return None if any(folder.glob("profile/tf_report*")) else "nothing ran on the device"


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    os.environ.update(
        KERAS_BACKEND="tensorflow", KERAS_MAX_EPOCHS="1", KERAS_MAX_STEPS_PER_EPOCH="160"
    )
    import tensorflow as tf

    make_up_data(tf.keras)
    outcomes = []
    for clone, (commit, folders) in zip(sys.argv[1:3], SCRIPTS, strict=True):
        for name, source in ((n, f"{f}/{n}.py") for f, ns in folders.items() for n in ns.split()):
            if sys.argv[3:] and name not in sys.argv[3:]:
                continue
            show = ["git", "-C", clone, "show", f"{commit}:{source}"]
            with tempfile.TemporaryDirectory() as folder:
                problem = run(name, subprocess.check_output(show, text=True), Path(folder))
            print(f"{name}: {problem or 'ran on the device'}", flush=True)
            outcomes.append(problem is None)
    print(f"{sum(outcomes)} of {len(outcomes)} ran on the device")
    return int(outcomes.count(False) > (0 if sys.argv[3:] else MOST_FAILURES))


if __name__ == "__main__":
    sys.exit(main())
