"""Pipelines against plain JAX on XLA:CPU."""

import contextlib
import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import stoker
from stoker import pipelining
from stoker.pipelining import PipelineSchedule, RecomputationMode

WIDTH, ROWS = 7, 5
ADAM = optax.adam(0.01)


@contextlib.contextmanager
def units(count, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*share cores")
        with stoker.config.applied({"auto_select_units": count, **options}):
            yield stoker.Strategy()


def examples(count):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, ROWS, WIDTH)).astype(np.float32)
    return x, random.integers(WIDTH, size=(count, ROWS), dtype=np.int32)


def infeed(*arrays):
    return stoker.InfeedQueue(stoker.data.Dataset.from_tensor_slices(arrays))


def weights(count):
    random = np.random.default_rng(1)
    return [random.normal(0, 0.5, (WIDTH, WIDTH)).astype(np.float32) for _ in range(count)]


def layer(index):
    return lambda w, x, y: (jnp.tanh(x @ w[index]) + x, y)


def head(w, x, y):
    logits = x @ w[-1]
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), logits


def chain(count):
    return [*map(layer, range(count - 1)), head]


def whole(stages, w, *values):
    for stage in stages:
        values = stage(w, *values)
    return values


def plain_training(stages, w, count, steps, optimizer=ADAM):
    """The weights after so many updates, and each micro-batch's loss."""

    def step(state, batch):
        gradient = jax.value_and_grad(lambda w, *each: whole(stages, w, *each)[0])
        losses, gradients = jax.vmap(gradient, (None, 0, 0))(state[0], *batch)
        updates, slots = optimizer.update([g.sum(0) for g in gradients], state[1], state[0])
        return (optax.apply_updates(state[0], updates), slots), losses

    batches = [a.reshape(steps, count, *a.shape[1:]) for a in examples(count * steps)]
    with jax.default_device(jax.devices("cpu")[0]):
        (w, _), losses = jax.lax.scan(step, (w, optimizer.init(w)), batches)
    return np.array(w), np.ravel(losses)


@functools.cache
def expected(stage_count, count, steps):
    return plain_training(chain(stage_count), weights(stage_count), count, steps)


def training(stages, count, steps, optimizer=ADAM, **options):
    options = {"infeed_queue": infeed(*examples(count * steps)), **options}

    def train(w):
        return pipelining.pipeline(
            stages,
            count,
            parameters=w,
            optimizer=optimizer,
            optimizer_state=optimizer.init(w),
            repeat_count=steps,
            **options,
        )[0]

    return train


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.array(ours), theirs, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize(("stage_count", "count"), [(2, 1), (2, 5), (4, 3), (8, 17)])
def test_every_schedule_gives_the_single_unit_weights(stage_count, count):
    stages, start = chain(stage_count), weights(stage_count)
    with units(stage_count) as strategy:
        results = [
            np.array(strategy.run(training(stages, count, 20, pipeline_schedule=each), [start]))
            for each in PipelineSchedule
        ]
    assert_close(results[0], expected(stage_count, count, 20)[0])
    np.testing.assert_array_equal(results[1], results[0])
    np.testing.assert_array_equal(results[2], results[0])


def test_accumulation_on_one_unit_gives_the_same_weights():
    optimizer = pipelining.accumulate_gradients(ADAM, 5)

    def body(w, state, *element):
        gradient = jax.grad(lambda w: whole(chain(2), w, *element)[0])(w)
        updates, state = optimizer.update(gradient, state, w)
        return optax.apply_updates(w, updates), state

    queue = infeed(*examples(100))
    trained, _ = stoker.Strategy().run(
        lambda w: stoker.loops.repeat(100, body, [w, optimizer.init(w)], queue), [weights(2)]
    )
    assert_close(trained, expected(2, 5, 20)[0])


@pytest.mark.parametrize(("dtype", "total"), [(None, 2048), (np.float32, 2100)])
def test_sums_have_the_chosen_type(dtype, total):
    """In float16, 2048 + 1 is 2048."""
    sgd, w = optax.sgd(-1.0), np.zeros((), np.float16)
    wrapped = pipelining.accumulate_gradients(sgd, 2100, dtype)
    stages = [lambda w: w * 1, lambda _, x: x]

    def step(state, gradient):
        return wrapped.update(gradient, state)[::-1]

    assert jax.lax.scan(step, wrapped.init(w), np.ones(2100, np.float16))[1].sum() == total
    with units(2) as strategy:
        train = training(stages, 2100, 1, sgd, infeed_queue=None, gradient_accumulation_dtype=dtype)
        trained = strategy.run(train, [w])
    assert (trained, trained.dtype) == (total, np.float16)


@pytest.mark.parametrize(
    "options",
    [{"compiler.reference": True}, {"io_tiles.num_io_tiles": 1}, {"allow_recompute": True}],
)
def test_device_options_leave_the_weights_alone(options):
    with units(2, **options) as strategy:
        trained = strategy.run(training(chain(2), 5, 20), [weights(2)])
    assert_close(trained, expected(2, 5, 20)[0])


def test_stages_share_a_variable_on_one_unit_only():
    stages = [layer(0), layer(1), layer(0), head]
    with units(2) as strategy:
        results = [
            strategy.run(
                training(stages, 4, 3, device_mapping=[1, 0, 1, 0], pipeline_schedule=each),
                [weights(3)],
            )
            for each in PipelineSchedule
        ]
        queue = infeed(*examples(4))
        train = training(stages, 4, 1, device_mapping=[0, 0, 1, 1], infeed_queue=queue)
        with pytest.raises(ValueError, match=r"stage 0 on unit 0 and stage 2 .* parameters\[0\]"):
            strategy.run(train, [weights(3)])
        assert queue.position == 0
    assert_close(results[0], plain_training(stages, weights(3), 4, 3)[0])
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)


def test_gradients_follow_skips_branches_and_weights_that_are_handed_on():
    def first(w, x, y):
        hidden = jnp.tanh(x @ w[0])
        return hidden, hidden, w[0], y

    def left(w, hidden, skip, tied, y):
        return jnp.sin(hidden @ w[1]), skip, tied

    def right(w, hidden, skip, tied, y):
        return skip @ w[2] @ tied, y

    def last(w, a, skip, tied, b, y):
        return head(w, (a + skip) @ tied + b, y)

    def both(*args):
        return left(*args) + right(*args)

    with units(4) as strategy:
        train = training([first, [left, right], last], 3, 4, device_mapping=[0, [1, 2], 3])
        trained = strategy.run(train, [weights(4)])
    assert_close(trained, plain_training([first, both, last], weights(4), 3, 4)[0])


def test_recomputation_stores_only_inputs_and_checkpoints():
    def deep(w, x, y):
        for i in range(12):
            x = jnp.tanh(x @ w[0]) + x
            x = pipelining.recomputation_checkpoint(x) if i % 4 == 3 else x
        return x, y

    stages, sgd, sizes = [deep, layer(1), layer(2), head], optax.sgd(1e-3), []
    wanted = plain_training(stages, weights(4), 8, 1, sgd)[0]
    with units(4) as strategy, strategy.scope():
        for mode in RecomputationMode:
            train = jax.jit(training(stages, 8, 1, sgd, recomputation_mode=mode))
            compiled = train.lower(weights(4)).compile()
            sizes.append(compiled.memory_analysis().temp_size_in_bytes)
            assert_close(compiled(weights(4)), wanted)
    keeping, inputs_only, with_checkpoints = sizes
    assert inputs_only < with_checkpoints < keeping


def test_outfeeds_of_training():
    def sent(**options):
        queue = stoker.OutfeedQueue()
        strategy.run(training(chain(2), 5, 20, outfeed_queue=queue, **options), [weights(2)])
        return queue.dequeue()

    losses = expected(2, 5, 20)[1]
    with units(2) as strategy:
        every, logits = sent()
        assert_close(every, losses)
        assert_close(sent(outfeed_loss=True), losses)
        (sums,) = sent(outfeed_mask=[True, False], accumulate_outfeed=True)
    np.testing.assert_allclose(sums, logits.reshape(20, 5, ROWS, WIDTH).sum(1), atol=1e-5)


@pytest.mark.parametrize("schedule", PipelineSchedule)
def test_inference(schedule):
    x, y = examples(12)
    stages = [lambda w, scale, x, y: layer(0)(w, scale * x, y), *chain(4)[1:]]
    with units(4) as strategy, strategy.scope():
        queue = stoker.OutfeedQueue()
        pipelining.pipeline(
            stages,
            6,
            parameters=weights(4),
            inputs=[2.0],
            iterations=12,
            infeed_queue=infeed(x, y),
            outfeed_queue=queue,
            pipeline_schedule=schedule,
        )
    w, hidden = weights(4), 2 * x
    for each in w[:-1]:
        hidden = np.tanh(hidden @ each) + hidden
    assert_close(queue.dequeue()[1], hidden @ w[-1])


def test_the_optimiser_may_come_from_the_outputs():
    from stoker import ipu

    ops = ipu.pipelining_ops
    stages = [
        lambda w, rate, x, y: (rate, *layer(0)(w, x, y)),
        lambda w, rate, x, y: (rate, head(w, x, y)[0]),
    ]

    def train(w, rate):
        trained, _ = ops.pipeline(
            stages,
            3,
            None,
            4,
            inputs=[rate],
            infeed_queue=queue,
            optimizer_function=lambda rate, loss: ops.OptimizerFunctionOutput(
                optax.sgd(rate), loss
            ),
            parameters=w,
            optimizer_state=optax.sgd(1.0).init(w),
        )
        outfeed.enqueue(trained[0])

    with units(2) as strategy:
        queue, outfeed = infeed(*examples(12)), stoker.OutfeedQueue()
        strategy.run(train, [weights(2), 0.05])
    wanted = plain_training(chain(2), weights(2), 3, 4, optax.sgd(0.05))[0]
    assert_close(outfeed.dequeue(), wanted[:1])


def test_spare_units_hold_replicas():
    with units(4) as strategy:
        outfeed = stoker.OutfeedQueue()
        train = training(
            chain(2),
            3,
            4,
            stoker.replicas.averaging(optax.sgd(0.1)),
            infeed_queue=infeed(*examples(24)),
            outfeed_queue=outfeed,
            outfeed_loss=True,
        )
        trained = strategy.run(train, [weights(2)])
    wanted, losses = plain_training(chain(2), weights(2), 6, 4, optax.sgd(0.05))
    assert_close(trained, wanted)
    assert_close(outfeed.dequeue(), losses.reshape(12, 2))


def test_replicated_stages_cannot_use_collectives():
    def summing(w, x, y):
        return stoker.replicas.cross_replica_sum(x @ w[0]), y

    with units(4) as strategy, pytest.raises(stoker.errors.OpError, match="neither collectives"):
        strategy.run(training([summing, head], 2, 1), [weights(2)])


@pytest.mark.parametrize("schedule", PipelineSchedule)
def test_a_failure_releases_the_other_stages(schedule):
    def failing(w, x, y):
        jax.debug.callback(lambda: 1 / 0)
        return layer(2)(w, x, y)

    with units(4) as strategy:
        short = infeed(*examples(11))
        train = training(chain(4), 8, 2, infeed_queue=short, pipeline_schedule=schedule)
        with pytest.raises(stoker.errors.OutOfRangeError, match="stage 0, micro-batch 3"):
            strategy.run(train, [weights(4)])
        train = training([layer(0), layer(1), failing, head], 8, 2, pipeline_schedule=schedule)
        with pytest.raises(stoker.errors.InternalError, match=r"(?s)stage 2.*ZeroDivisionError"):
            strategy.run(train, [weights(4)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_mapping": [0]}, "each of the 2 stages"),
        ({"device_mapping": [0, 2]}, "the device has 2"),
        ({"device_mapping": [0, -1]}, "at least 0"),
        ({"device_mapping": [0, [0, 1]]}, "stage 1 needs 1 units"),
        ({"device_mapping": [0, "1"]}, "integer"),
        ({"pipeline_schedule": "Grouped"}, "must be a PipelineSchedule"),
        ({"iterations": 4}, "not both"),
        ({"outfeed_loss": True}, "need an outfeed_queue"),
        ({"outfeed_queue": stoker.OutfeedQueue(), "outfeed_mask": [True]}, "has 2 outputs"),
        ({"gradient_accumulation_dtype": np.int32}, "cannot be accumulated as int32"),
    ],
)
def test_bad_arguments_fail_before_anything_runs(options, message):
    with units(2) as strategy:
        queue = infeed(*examples(4))
        with pytest.raises((TypeError, ValueError), match=message):
            strategy.run(training(chain(2), 4, 1, infeed_queue=queue, **options), [weights(2)])
        assert queue.position == 0
