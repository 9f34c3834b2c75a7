"""What the flags for feeds do, and the IPU's names. tests/c/data/feed_test.c has the I/O tiles."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

import stoker
from stoker import ipu
from stoker.config import applied
from stoker.data import Dataset

ALL_SYNTHETIC = {"flags.use_synthetic_data": True}


def through_queues(count=4):
    """Each element of a dataset of 1, 2 and so on, plus an argument of 10; and the last of them."""
    infeed = stoker.InfeedQueue(Dataset.from_tensor_slices(np.arange(1, 5, dtype="f")))
    outfeed = stoker.OutfeedQueue()

    def program(offset):
        return stoker.loops.repeat(
            count, lambda _, x: (x + offset, outfeed.enqueue(x + offset)), np.float32(0), infeed
        )

    last = stoker.Strategy().run(program, [np.array(10, "f")])
    return outfeed.dequeue().tolist(), float(last)


def categories(*names, initializer=""):
    return {
        "flags.synthetic_data_categories": list(names),
        "flags.synthetic_data_initializer": initializer,
    }


@pytest.mark.parametrize(
    ("options", "count", "expected"),
    [
        ({}, 4, ([11, 12, 13, 14], 14)),
        ({"io_tiles.num_io_tiles": 1}, 4, ([11, 12, 13, 14], 14)),
        ({"flags.null_data_feed": True}, 6, ([10] * 6, 10)),
        (ALL_SYNTHETIC, 6, ([], 0)),
        (ALL_SYNTHETIC | {"flags.synthetic_data_initializer": "1.5"}, 6, ([], 3)),
        (categories("infeed", initializer="7"), 5, ([17] * 5, 17)),
        (categories("outfeed"), 4, ([], 14)),
        (categories("parameters", initializer="2"), 2, ([3, 4], 4)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*leave no core")
def test_synthetic_data(options, count, expected):
    with applied(options):
        assert through_queues(count) == expected


@pytest.mark.parametrize(("kind", "mean"), [("random", 0.5), ("uniform", 0.5), ("normal", 0)])
def test_random_synthetic_data(kind, mean):
    dataset = Dataset.from_tensor_slices((np.full((1, 4000), 9, "f"), np.full((1, 50), 9)))
    with applied(categories("infeed", initializer=kind)):
        floats, labels = map(np.asarray, stoker.InfeedQueue(dataset).dequeue())
    assert floats.mean() == pytest.approx(mean, abs=0.05)
    assert floats.std() == pytest.approx(12**-0.5 if mean else 1, abs=0.05)
    assert set(labels.tolist()) == {0, 1}


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        (categories("seed"), "category seed"),
        (categories("infeed", "hostembedding", initializer="1"), "category hostembedding"),
        (categories("outfeed", initializer="1"), "synthetic_data_initializer"),
    ],
)
def test_what_has_no_effect_warns(options, idle):
    with pytest.warns(UserWarning, match=f"{idle} has no effect") as caught, applied(options):
        assert len(caught) == 1


def test_a_synthetic_outfeed_has_no_last_entry():
    with applied(ALL_SYNTHETIC):
        outfeed = stoker.OutfeedQueue(stoker.OutfeedMode.LAST)
        outfeed.enqueue(1)
        with pytest.raises(ValueError, match="synthetic"):
            outfeed.dequeue()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (ALL_SYNTHETIC | categories("infeed"), "not both"),
        (categories(initializer="1"), "needs use_synthetic_data"),
        (categories("infeed", initializer="gauss"), "must be a number"),
        ({"flags.max_infeed_threads": 0}, "positive"),
        ({"io_tiles.place_ops_on_io_tiles": True}, "needs io_tiles.num_io_tiles"),
    ],
)
def test_options_that_contradict_each_other(options, complaint):
    with pytest.raises(ValueError, match=complaint), applied(options):
        pass


@pytest.mark.filterwarnings("ignore:.*leave no core")
def test_an_infeed_over_the_staging_budget_warns_and_works():
    dataset = Dataset.from_tensor_slices(np.ones((3, 250), "f"))
    with applied({"io_tiles.num_io_tiles": 1, "io_tiles.staging_bytes": 10_000}):
        with pytest.warns(UserWarning, match="10 elements of 1000 bytes exceed the staging budget"):
            infeed = stoker.InfeedQueue(dataset, 10)
        assert infeed.dequeue().sum() == 250


def test_a_script_with_the_names_of_the_ipu():
    dataset = Dataset.range(8)
    strategy = ipu.ipu_strategy.IPUStrategy()
    with strategy.scope():
        infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(dataset, 0, 2)
        outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue(ipu.ipu_outfeed_queue.IPUOutfeedMode.LAST)

        def program(infeed):
            return ipu.loops.repeat(3, lambda t, x: (t + x, outfeed.enqueue(x)), [0], infeed)

        assert (infeed.prefetch_depth, infeed.number_of_tuple_elements) == (2, 1)
        assert not infeed.dequeued
        for _ in range(2):
            assert infeed.initializer is None
            assert strategy.run(program, args=(infeed,)) == 3
            assert outfeed.dequeue() == 2
        assert infeed.dequeued
        assert infeed.deleter is None
        with pytest.raises(stoker.errors.FailedPreconditionError):
            strategy.run(program, args=(infeed,))
    report = ipu.dataset_benchmark.dataset_benchmark(dataset, 1, 8, False)
    assert json.loads(report)["epochs"][0]["total_bytes_processed"] == 64
    assert ipu.ipu_session_run_hooks.IPULoggingTensorHook is stoker.LoggingHook


def test_arguments_of_the_ipu_that_do_nothing_warn():
    with pytest.warns(ipu.config.NoEffectWarning, match="buffer_depth"):
        ipu.ipu_outfeed_queue.IPUOutfeedQueue(buffer_depth=9)
    with pytest.warns(ipu.config.NoEffectWarning, match="options"):
        ipu.ipu_strategy.IPUStrategy().run(jnp.negative, [1], options=object())
    with pytest.warns(DeprecationWarning, match="data_to_prefetch"):
        infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(Dataset.range(1), data_to_prefetch=5)
    assert infeed.prefetch_depth == 5
    with pytest.raises(ValueError, match="IPU:3"):
        ipu.ipu_strategy.IPUStrategy("/device:IPU:3")
    with pytest.raises(ValueError, match="`cpu_device` cannot be"):
        ipu.utils.reset_ipu_seed(0, cpu_device="/device:IPU:0")
