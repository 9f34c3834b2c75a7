"""Loops, infeeds and outfeeds, against NumPy and XLA:CPU."""

import gc
import json
import logging
import os
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stoker
from stoker import errors, loops
from stoker.data import Dataset, TFRecordDataset


@pytest.fixture
def strategy():
    return stoker.Strategy()


def numbers(count, dtype=np.int32):
    return Dataset.from_tensor_slices(np.arange(count, dtype=dtype))


def sum_of(infeed):
    return lambda n: loops.repeat(n, lambda total, x: total + x, 0, infeed)


def parsed(path):
    spec = {"x": stoker.io.FixedLenFeature((), np.int64)}
    return TFRecordDataset(path).map(lambda r: stoker.io.parse_single_example(r, spec)["x"])


def test_scope_and_run_use_the_device_without_changing_the_default(strategy):
    with strategy.scope():
        assert jnp.ones(3).device.platform == "stoker"
    assert jnp.ones(3).device.platform == "cpu"
    on_cpu = jax.device_put(np.arange(3.0), jax.devices("cpu")[0])
    result = strategy.run(lambda x, *, scale: x * scale, [on_cpu], {"scale": 2})
    assert result.device == strategy.device
    assert result.tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="no device 7"):
        stoker.Strategy(7)


def test_run_compiles_once_and_keeps_donation(strategy):
    traces = []

    def double(x):
        traces.append(x)
        return 2 * x

    assert [int(strategy.run(double, (i,))) for i in range(3)] == [0, 2, 4]
    assert len(traces) == 1
    given = jax.device_put(np.ones(4, "f"), strategy.device)
    strategy.run(jax.jit(double, donate_argnums=0), (given,))
    assert given.is_deleted()


@pytest.mark.parametrize("options", [{}, {"stoker_reference": True}, {"stoker_tiles": 3}])
def test_training_through_queues_matches_xla(strategy, options):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (12 * 37, 45), np.uint8)
    labels = rng.integers(0, 5, 12 * 37)
    start = rng.standard_normal((45, 5), "f")

    def step(w, x, y):
        def loss(w):
            logits = jax.nn.log_softmax((x / 255) @ w)
            return -jnp.take_along_axis(logits, y[:, None], 1).mean()

        value, gradient = jax.value_and_grad(loss)(w)
        return w - gradient, value

    infeed = stoker.InfeedQueue(Dataset.from_tensor_slices((pixels, labels)).batch(37, True))
    outfeed = stoker.OutfeedQueue()

    def body(w, x, y):
        assert (x.dtype, y.dtype) == (np.uint8, np.int32)
        w, value = step(w, x, y)
        return w, outfeed.enqueue({"loss": value})

    train = jax.jit(lambda w: loops.repeat(6, body, [w], infeed), compiler_options=options)
    got = strategy.run(train, [strategy.run(train, [start])])
    batches = pixels.reshape(12, 37, 45), labels.reshape(12, 37)
    wanted, losses = jax.lax.scan(lambda w, batch: step(w, *batch), start, batches)
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(outfeed.dequeue()["loss"], losses, rtol=1e-4)
    assert infeed.position == 12


def test_elements_read_in_place_stay_valid_and_unchanged(strategy):
    data = np.random.default_rng(1).standard_normal((24, 70, 70), "f")
    copied = Dataset.from_tensor_slices(data).shuffle(1).batch(1, True).map(lambda x: x[0])

    def program(infeed):
        first = next(infeed)

        def body(i, carried):
            total, previous = carried
            a, b = next(infeed), next(infeed)
            c = jax.lax.cond(i % 2 == 0, lambda: next(infeed), lambda: a.at[0].set(1))
            return total + previous @ a + first @ b + c, b

        return *jax.lax.fori_loop(0, 4, body, (0 * first, first)), first, next(infeed)

    with jax.disable_jit():
        wanted = program(map(jnp.asarray, data))
    for dataset in (copied, Dataset.from_tensor_slices(data)):
        for _ in range(2):
            got = strategy.run(program, [stoker.InfeedQueue(dataset, 1)])
            for ours, theirs in zip(got, wanted, strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_unused_elements_are_still_taken(strategy):
    infeed = stoker.InfeedQueue(numbers(10))
    assert strategy.run(lambda: loops.repeat(4, lambda x: None, [], infeed)) == []
    assert strategy.run(infeed.dequeue) == 4


def test_bodies_get_keywords_and_carry_pytrees():
    infeed = stoker.InfeedQueue(Dataset.from_tensor_slices({"b": [1.0, 2.0], "a": [10, 20]}))

    def body(state, count, *, a, b):
        return {"sum": state["sum"] + a * b}, count + 1

    state, count = loops.repeat(2, body, [{"sum": 0.0}, 0], infeed)
    assert (state["sum"], count, count.device.platform) == (50, 2, "stoker")


def test_while_loop_tests_first_and_takes_one_element_a_body():
    infeed = stoker.InfeedQueue(numbers(100))
    assert loops.while_loop(lambda t: t < 0, jnp.add, [0], infeed) == 0
    assert loops.while_loop(lambda t: t < 10, jnp.add, [0], infeed) == 10
    assert infeed.position == 5
    assert loops.while_loop(lambda t: True, jnp.add, [0], infeed, maximum_iterations=2) == 11


def test_bad_loops_and_queues_are_refused():
    with pytest.raises(TypeError, match="carries 2 values, but its body gave 1"):
        loops.repeat(1, lambda a, b: a, [1, 2])
    with pytest.raises(TypeError, match="equal types"):
        loops.repeat(1, lambda a: a * 0.5, [np.int32(1)])
    with pytest.raises(ValueError, match="negative"):
        loops.repeat(-1, lambda: None)
    with pytest.raises(TypeError, match="integer"):
        loops.repeat(1.5, lambda: None)
    with pytest.raises(ValueError, match="drop_remainder"):
        stoker.InfeedQueue(numbers(10).batch(3))
    with pytest.raises(TypeError, match="parse it first"):
        stoker.InfeedQueue(Dataset.from_tensor_slices([b"a"]))
    with pytest.raises(TypeError, match="Dataset"):
        stoker.InfeedQueue([1, 2])
    for depth in (0, 256):
        with pytest.raises(ValueError, match="from 1 to 255"):
            stoker.InfeedQueue(numbers(1), depth)
    with pytest.raises(ValueError, match="only on the stoker device"):
        jax.jit(stoker.InfeedQueue(numbers(1)).dequeue)()


def test_the_end_is_an_error_and_reset_starts_again(strategy):
    infeed = stoker.InfeedQueue(numbers(5, np.int64))
    program = sum_of(infeed)
    assert strategy.run(program, [5]) == 10
    for _ in range(2):
        with pytest.raises(errors.OutOfRangeError, match="ended after 5 elements") as caught:
            strategy.run(program, [1])
    assert caught.value.category == "application"
    infeed.close()
    with pytest.raises(errors.FailedPreconditionError, match="closed") as caught:
        strategy.run(program, [1])
    assert caught.value.category == "unrecoverable"
    infeed.reset()
    assert strategy.run(program, [3]) == 3


def test_a_failed_allocation_is_recoverable(strategy):
    with pytest.raises(errors.ResourceExhaustedError) as caught:
        strategy.run(lambda x: jnp.full((2**23, 2**22), x), [1.0])
    assert caught.value.category == "recoverable"
    assert strategy.run(jnp.add, [1, 2]) == 3


def test_a_program_whose_queue_is_gone_fails(strategy):
    program = jax.jit(lambda: stoker.InfeedQueue(numbers(3)).dequeue())
    with strategy.scope():
        compiled = program.lower().compile()
    gc.collect()
    with pytest.raises(errors.FailedPreconditionError, match="deleted"), strategy.scope():
        compiled()


def test_a_damaged_record_reaches_the_caller_and_the_next_run_goes_on(strategy, tmp_path):
    [path] = stoker.io.write_examples(tmp_path / "data", {"x": np.arange(1, 7)})
    damaged = bytearray((tmp_path / "data").read_bytes())
    damaged[len(damaged) // 6 * 2 + 14] ^= 1
    (tmp_path / "data").write_bytes(damaged)
    program = sum_of(stoker.InfeedQueue(parsed(path)))
    with pytest.raises(errors.DataLossError, match="data: record 2"):
        strategy.run(program, [5])
    assert strategy.run(program, [3]) == 4 + 5 + 6


def test_state_resumes_after_the_last_element_taken(strategy):
    def make():
        return stoker.InfeedQueue(numbers(500).shuffle(100).batch(7, True))

    def take(infeed):
        return jnp.stack([next(infeed) for _ in range(5)])

    first, second = make(), make()
    strategy.run(take, [first])
    second.set_state(first.get_state())
    np.testing.assert_array_equal(strategy.run(take, [first]), strategy.run(take, [second]))


def test_outfeed_modes(strategy):
    every, last = stoker.OutfeedQueue(), stoker.OutfeedQueue(stoker.OutfeedMode.LAST)
    with pytest.raises(ValueError, match="before a traced function"):
        every.dequeue()

    def body(i):
        every.enqueue((i, {"half": jnp.full(2, i / 2, jnp.bfloat16), "none": jnp.zeros(0)}))
        return i + 1, last.enqueue([i * i])

    def program(n):
        return loops.repeat(n, body, 0)

    strategy.run(program, [3])
    strategy.run(program, [2])
    assert next(iter(every))[0] == 0
    steps, rest = every.dequeue()
    assert steps.tolist() == [1, 2, 0, 1]
    assert rest["half"].dtype == jnp.bfloat16
    assert rest["half"][:, 1].tolist() == [0.5, 1, 0, 0.5]
    assert every.dequeue()[1]["half"].shape == (0, 2)
    assert last.dequeue() == [1]
    with pytest.raises(errors.OutOfRangeError):
        last.dequeue()
    strategy.run(program, [3000])
    assert [i for i, _ in every] == list(range(3000))
    with pytest.raises(ValueError, match="ALL"):
        iter(last)
    with pytest.raises(ValueError, match=r"cannot take.*float32\[2\]"):
        last.enqueue([np.ones(2, "f")])


def test_outfeed_inside_a_gradient(strategy):
    outfeed = stoker.OutfeedQueue()

    def loss(x):
        outfeed.enqueue(x * x)
        return x**3

    assert strategy.run(jax.grad(loss), [2.0]) == 12
    assert outfeed.dequeue().tolist() == [4]


def test_another_thread_reads_during_a_run(strategy, tmp_path):
    """The run cannot end before the reader has seen its first entries, and holds no GIL."""
    stoker.io.write_examples(tmp_path / "data", {"x": np.arange(4)})
    os.mkfifo(tmp_path / "pipe")
    infeed = stoker.InfeedQueue(parsed(tmp_path / "pipe"))
    every, last = stoker.OutfeedQueue(), stoker.OutfeedQueue(stoker.OutfeedMode.LAST)
    seen = []

    def feed_and_read():
        with open(tmp_path / "pipe", "wb") as pipe:
            while not seen:
                seen.extend(every.dequeue())
            pipe.write((tmp_path / "data").read_bytes())
        seen.append(last.dequeue())

    def program():
        last.enqueue(np.int32(-1))
        every.enqueue(np.int32(-1))
        loops.repeat(4, last.enqueue, [], infeed)

    reader = threading.Thread(target=feed_and_read, daemon=True)
    reader.start()
    strategy.run(program)
    reader.join()
    assert seen == [-1, 3]


def test_threads_share_an_infeed_without_losing_an_element(strategy):
    program = sum_of(stoker.InfeedQueue(numbers(40_000)))
    totals = []
    threads = [
        threading.Thread(target=lambda: totals.append(int(strategy.run(program, [10_000]))))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(totals) == sum(range(40_000))


def logged(strategy, caplog, calls, **options):
    hook = stoker.LoggingHook(**options)

    def program(start):
        return loops.repeat(2, lambda i: (i + 1, hook.log({"i": i})), start)

    caplog.clear()
    with caplog.at_level(logging.INFO, "stoker"), strategy.scope():
        for call in range(calls):
            strategy.run(program, [2 * call])
            strategy.run(jnp.negative, [1])
    return [record.message for record in caplog.records if record.name == "stoker"]


def test_logging_hook(strategy, caplog):
    assert logged(strategy, caplog, 4, every_n_iter=2) == ["i = 1", "i = 5"]
    assert logged(strategy, caplog, 3, every_n_secs=1e3, at_end=True) == ["i = 1", "i = 5"]
    assert logged(strategy, caplog, 2, at_end=True, formatter=lambda v: f"<{v['i']}>") == ["<3>"]
    keep_all = {"logging_mode": stoker.OutfeedMode.ALL}
    assert logged(strategy, caplog, 3, every_n_iter=2, **keep_all) == ["i = [0 1]", "i = [2 3 4 5]"]
    for bad in ({}, {"every_n_iter": 0}, {"every_n_iter": 1, "every_n_secs": 1}):
        with pytest.raises(ValueError, match=r"interval|at_end"):
            stoker.LoggingHook(**bad)


def test_benchmarks_count_elements_and_bytes(capsys):
    dataset = numbers(60).batch(3, True)
    infeed = stoker.InfeedQueue(dataset)
    for text in (stoker.dataset_benchmark(dataset, 2, 10), stoker.infeed_benchmark(infeed, 2, 10)):
        epochs = json.loads(text)["epochs"]
        assert [(e["elements_processed"], e["total_bytes_processed"]) for e in epochs] == [
            (10, 120)
        ] * 2
        assert epochs[0]["bandwidth"] == pytest.approx(120e-9 / epochs[0]["time_elapsed"])
    assert capsys.readouterr().out.count("Epoch 2") == 2
    assert infeed.dequeue().tolist() == [0, 1, 2]
    strings = stoker.dataset_benchmark(Dataset.from_tensor_slices([b"ab", b"cde"]), 1, 2, False)
    assert json.loads(strings)["epochs"][0]["total_bytes_processed"] == 5
    with pytest.raises(errors.OutOfRangeError):
        stoker.dataset_benchmark(dataset, 3, 10, False)
    with pytest.raises(ValueError, match="at least 1"):
        stoker.dataset_benchmark(dataset, 0, 10)


def test_a_generator_feeds_a_loop_and_its_error_arrives(strategy):
    def generate():
        yield from range(4)
        raise KeyError("no more luck")

    spec = stoker.ops.TensorSpec((), np.int32)
    program = sum_of(stoker.InfeedQueue(Dataset.from_generator(generate, output_signature=spec)))
    assert strategy.run(program, [4]) == 6
    with pytest.raises(errors.OpError, match="no more luck"):
        strategy.run(program, [1])


def test_an_iterator_among_the_arguments_becomes_an_infeed(strategy):
    dataset = Dataset.from_tensor_slices({"b": np.arange(60), "a": np.zeros(60, "f")}).shuffle(20)
    traces = []

    def take_three(iterator):
        traces.append(iterator)
        two = loops.repeat(2, lambda seen, a, b: 100 * seen + b, 0, iterator)
        return 100 * two + next(iterator)["b"]

    for _ in range(2):
        iterator, twin = iter(dataset), iter(dataset)
        twin.set_state(iterator.get_state())
        for _ in range(2):
            assert next(iterator) == next(twin)
            for _ in range(2):
                expected = sum(scale * next(twin)["b"] for scale in (10_000, 100, 1))
                assert strategy.run(take_three, [iterator]) == expected
        assert list(iterator) == list(twin)
        with pytest.raises(errors.OutOfRangeError):
            strategy.run(take_three, [iterator])
        assert iterator.ignored_errors == 0
    assert len(traces) == 1
