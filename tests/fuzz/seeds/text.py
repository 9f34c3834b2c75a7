"""Seeds for parsers/flags.c and parsers/profile.c."""

from pathlib import Path

import jax
import numpy as np

import stoker


def seeds():
    yield (
        "flags",
        b"f--auto_select_units=1,2 --no-use_synthetic_data --store_attempts 3 "
        b"--synthetic_data_categories=infeed,seed --synthetic_data_initializer=1.5",
    )
    yield (
        "flags-quoted",
        b'f\'--executable_cache_path="/a b"\\\n--io_tiles.available_memory_proportion=.5\xc2\xa0'
        b"--scheduling.algorithm=look_ahead --device_connection.version=ipu2 --show_progress_bar'",
    )
    yield "flags-endpoint", b"f--gcs_endpoint=https://store.invalid --compiler.kernels=portable"
    yield "head", b"c\1-n5\n--brief\n--max-record-bytes\n2KiB\n--\nfile"
    yield "run", b"c\6step\n--steps=10\n--state\nfile\n--json"

    strategy = stoker.Strategy()
    with stoker.profile("profiles") as recording:
        rows = stoker.data.Dataset.from_tensor_slices(np.ones((2, 4, 4), "f")).map(lambda x: x * 2)
        infeed = stoker.InfeedQueue(rows.prefetch(1))
        total = strategy.run(
            lambda w: stoker.loops.repeat(2, lambda w, x: jax.nn.relu(w @ x), [w], infeed),
            [np.eye(4, dtype="f")],
        )
        np.asarray(jax.tree.leaves(total)[0])
    yield "profile", b"p" + Path(recording.path).read_bytes()
