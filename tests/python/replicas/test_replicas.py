"""Replicas within one process, against NumPy and against the run on a single unit."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from replica_cases import assert_close, by_group, on_each, random_rows, train, units

import stoker
from stoker import errors, ipu, loops, replicas
from stoker.data import Dataset


@pytest.mark.parametrize(("count", "size"), [(2, 2), (4, 1), (4, 2), (6, 3), (8, 4), (8, 8)])
@pytest.mark.parametrize("reference", [False, True])
def test_collectives_match_numpy(count, size, reference):
    rows = random_rows(count, 37)

    def collectives(x):
        parts = {op: replicas.reduce_scatter(x, size, op) for op in ("add", "max", "local")}
        return replicas.cross_replica_sum(x, size), replicas.all_gather(x, size), parts

    with units(count, **{"compiler.reference": reference}) as strategy:
        assert replicas.count() == count
        sums, gathered, parts = on_each(strategy, collectives, rows)
    groups = by_group(rows, size)
    np.testing.assert_array_equal(gathered, groups)
    np.testing.assert_array_equal(sums, np.cumsum(groups, 1)[:, -1])  # in order, to the bit
    for op, whole in {"add": sums, "max": groups.max(1), "local": rows}.items():
        padded = np.pad(whole, [(0, 0), (0, -37 % size)]).reshape(count, size, -1)
        np.testing.assert_array_equal(parts[op], padded[range(count), np.arange(count) % size])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "uint32", "complex64"])
@pytest.mark.parametrize("length", [0, 1, 70001])
def test_sums_of_every_kind_and_length(dtype, length):
    rows = np.random.default_rng(0).integers(0, 30, (3, length)).astype(dtype)
    with units(3) as strategy:
        sums = on_each(strategy, replicas.cross_replica_sum, rows)
    np.testing.assert_array_equal(sums, np.broadcast_to(rows[0] + rows[1] + rows[2], rows.shape))


def test_the_other_reductions():
    rows = random_rows(2, 4)
    expected = {
        "mean": rows.mean(0),
        "mul": rows.prod(0),
        "min": rows.min(0),
        "square_add": np.square(rows).sum(0),
        "logical_and": (rows > 0).all(0),
        "logical_or": (rows > 0).any(0),
    }

    def reductions(x):
        return {
            op: replicas.reduce_scatter(x > 0 if "logical" in op else x, op=op) for op in expected
        }

    with units(2) as strategy:
        for op, parts in on_each(strategy, reductions, rows).items():
            np.testing.assert_allclose(parts.ravel(), expected[op], rtol=1e-6)


def test_derivatives_and_vmap_match_named_axes():
    rows = random_rows(4, 3, 8) / 8

    def gradient(total, gather, scatter):
        def loss(x):
            mixed = jnp.sin(total(x)) * x + jnp.cos(gather(x) * jnp.arange(4)[:, None]).sum(0)
            return jnp.sum(scatter(mixed) ** 2)

        return jax.vmap(jax.grad(loss))

    named = gradient(
        lambda x: jax.lax.psum(x, "i"),
        lambda x: jax.lax.all_gather(x, "i"),
        lambda x: jax.lax.psum(x, "i").reshape(4, 2)[jax.lax.axis_index("i")],
    )
    expected = jax.vmap(named, axis_name="i")
    ours = gradient(replicas.cross_replica_sum, replicas.all_gather, replicas.reduce_scatter)
    with units(4) as strategy:
        gradients = on_each(strategy, ours, rows)
    np.testing.assert_allclose(gradients, expected(rows), rtol=1e-4, atol=1e-4)


def test_infeeds_deal_and_outfeeds_gain_an_axis():
    with units(4) as strategy:
        infeed, outfeed = stoker.InfeedQueue(Dataset.range(26)), stoker.OutfeedQueue()

        def program():
            total = loops.repeat(3, lambda n, x: (n + x, outfeed.enqueue({"x": x})), [0], infeed)
            return replicas.all_gather(total)[0]

        assert strategy.run(program) == 0 + 4 + 8
        strategy.run(program)
        np.testing.assert_array_equal(outfeed.dequeue()["x"], np.arange(24).reshape(6, 4))
        with pytest.raises(errors.OutOfRangeError, match="ended after 26"):
            strategy.run(program)
        infeed.reset()
        assert strategy.run(program) == 12


def test_updates_that_would_be_lost_are_refused():
    with units(2) as strategy:
        infeed = stoker.InfeedQueue(Dataset.from_tensors(np.ones(3, "f")).repeat())

        def step(weights, _, x, combine=lambda g: g):
            loss, gradient = jax.value_and_grad(lambda w: jnp.square(w @ x))(weights)
            return weights - combine(gradient), loss

        def averaged(*args):
            return step(*args, replicas.cross_replica_mean)

        for program in (
            lambda w: loops.repeat(3, step, [w, 0.0], infeed),
            lambda w: step(w, 0, infeed.dequeue()),
            lambda w: loops.repeat(3, lambda total, x: total + w @ x, [0.0], infeed),
        ):
            with pytest.raises(errors.InvalidArgumentError, match=r"result 0.*averaging"):
                strategy.run(program, [np.ones(3, "f")])
        _, loss = strategy.run(lambda w: loops.repeat(1, averaged, [w, 0.0], infeed), [jnp.ones(3)])
        assert loss == 9


def test_unseeded_dropout_differs_between_replicas_and_items():
    def masks(x):
        return replicas.all_gather(jax.vmap(stoker.nn.dropout)(x))

    with units(2) as strategy:
        runs = []
        for _ in range(2):
            stoker.seed_rounding(3)
            runs.append(np.asarray(strategy.run(masks, [np.ones((3, 200), "f")])).reshape(6, -1))
    assert len(np.unique(runs[0], axis=0)) == 6
    np.testing.assert_array_equal(*runs)


@pytest.mark.parametrize("pooled_norm", [False, True])
def test_replicas_give_the_weights_of_one_unit(pooled_norm):
    expected = train(1, 16, pooled_norm)
    for count in (2, 4, 8):
        assert_close(train(count, 16 // count, pooled_norm), expected)


def test_moments_match_numpy():
    rows = random_rows(4, 5, 3) + 1000
    with units(4) as strategy:
        mean, variance = on_each(strategy, lambda x: replicas.moments(x, 0, 2, where=x > 995), rows)
    groups = by_group(rows.astype(float), 2)
    np.testing.assert_allclose(mean, groups.mean((1, 2), where=groups > 995), rtol=1e-6)
    np.testing.assert_allclose(variance, groups.var((1, 2), where=groups > 995), rtol=1e-4)


@pytest.mark.parametrize(("limit", "meetings"), [(0, 5), (64, 3), (1 << 20, 2)])
@pytest.mark.parametrize("kind", ["cross_replica_sum", "reduce_scatter"])
def test_buckets_merge_collectives(kind, limit, meetings, capfd):
    def program(x):
        collective = getattr(replicas, kind)
        parts = [collective(x * i) / 2 for i in range(4)]
        return collective(jnp.resize(parts[3], 8)), parts

    def run(**options):
        with units(2, **options) as strategy:
            return on_each(strategy, program, random_rows(2, 8))

    expected = run()
    capfd.readouterr()
    option = f"optimizations.maximum_{kind}_buffer_size"
    results = run(**{option: limit, "compiler.print_plan": True})
    jax.tree.map(np.testing.assert_array_equal, results, expected)
    calls = capfd.readouterr().err.count("custom_call")
    assert calls - 2 == meetings  # two find the replica and fill the outfeed


def test_bad_arguments_are_refused_before_anything_runs():
    with units(4) as strategy:
        infeed = stoker.InfeedQueue(Dataset.range(8))
        for size in (3, 8, 0):
            with pytest.raises(ValueError, match=f"{size} does not divide the 4 replicas"):
                strategy.run(lambda size=size: replicas.cross_replica_sum(next(infeed), size))
        assert infeed.position == 0
        with pytest.raises(ValueError, match="takes vectors"):
            replicas.reduce_scatter(jnp.ones((2, 2)))
        with pytest.raises(ValueError, match="op must be"):
            replicas.reduce_scatter(jnp.ones(2), op="sum")
        compiled = jax.jit(replicas.cross_replica_sum).lower(1.0).compile()
    with pytest.raises(jax.errors.JaxRuntimeError, match="for 4 replicas, but device 0 has 1"):
        compiled(1.0)
    option = {"experimental.multi_replica_distribution.process_count": 2}
    with pytest.raises(errors.FailedPreconditionError, match=r"mpirun -n 2.*openmpi-bin"):
        stoker.Config(option).apply()


def only_on_second(function, otherwise=lambda x: x):
    return lambda x: jax.lax.cond(replicas.index() == 1, function, otherwise, x)


def for_ever(x):
    return jax.lax.while_loop(lambda x: x > 0, lambda x: x + 0.0 * x, x)


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (only_on_second(replicas.cross_replica_sum), errors.InvalidArgumentError, "ended without"),
        (
            only_on_second(replicas.cross_replica_sum, lambda x: replicas.all_gather(x)[0]),
            errors.InvalidArgumentError,
            "at another collective",
        ),
        (
            only_on_second(lambda x: jnp.log(x - 1), for_ever),
            errors.InternalError,
            "replica 1.*division by zero",
        ),
        (
            lambda x: replicas.cross_replica_sum(only_on_second(for_ever)(x)),
            errors.DeadlineExceededError,
            "replica 1 did not come within",
        ),
        (
            lambda x: replicas.assume_equal_across_replicas(x + replicas.index(), check=True),
            errors.InvalidArgumentError,
            "assumed equal",
        ),
    ],
)
def test_a_replica_that_fails_or_strays_releases_the_others(program, error, message):
    options = {"floating_point_behaviour.div0": True, "flags.sync_replica_start": True}
    if late := error is errors.DeadlineExceededError:
        options = {"flags.collective_timeout": 500}
    with units(4, **options) as strategy:
        with pytest.raises(error, match=message):
            strategy.run(program, [1.0])
        with stoker.config.applied({"flags.collective_timeout": 300_000} if late else {}):
            assert strategy.run(replicas.cross_replica_sum, [1.0]) == 4


def test_stochastic_rounding_keeps_replicas_equal():
    def narrowed(x):
        return replicas.assume_equal_across_replicas(x.astype("bfloat16"), check=True)

    with units(3, **{"floating_point_behaviour.esr": True}) as strategy:
        rounded = strategy.run(narrowed, [jnp.full(1000, 1.003)])
    assert len(np.unique(rounded)) == 2


def test_pinned_replicas_keep_to_their_own_cores(tmp_path):
    def cores(_):
        return np.isin(np.arange(1024), list(os.sched_getaffinity(0)))

    def program(x):
        return jax.pure_callback(cores, jax.ShapeDtypeStruct((1024,), bool), x)

    before = os.sched_getaffinity(0)
    pair = {"select_units": [2], "flags.machine_units": 2, "flags.device_lock_path": str(tmp_path)}
    with units(None, **pair) as strategy:
        used = on_each(strategy, program, np.zeros(2))
    assert os.sched_getaffinity(0) == before
    assert used.sum() == max(2, len(before))


def test_an_iterator_as_an_argument_is_dealt_out():
    with units(2) as strategy:
        iterator = iter(Dataset.range(10))

        def program(iterator):
            return replicas.all_gather(next(iterator))

        assert [strategy.run(program, [iterator]).tolist() for _ in range(2)] == [[0, 1], [2, 3]]


def test_the_names_of_the_ipu():
    def program(x):
        return (
            ipu.cross_replica_ops.cross_replica_sum(x, replica_group_size=2),
            ipu.all_to_all_op.all_gather(ipu.replication_ops.replication_index(), 4),
            ipu.reduce_scatter_op.reduce_scatter(x, 4, op="COLLECTIVE_OP_MAX"),
            ipu.cross_replica_optimizer.CrossReplicaOptimizer(optax.sgd(1)).update(x, ((), ()))[0],
        )

    rows = np.arange(16.0).reshape(4, 4)
    with units(4) as strategy:
        results = strategy.run(lambda rows: program(rows[replicas.index()]), [rows])
    assert_close(results, (rows[:2].sum(0), np.arange(4), rows[3, :1], -rows.mean(0)))


def test_one_process_needs_no_mpi():
    dataset, values = Dataset.range(3), {"a": np.arange(3.0)}
    assert (replicas.process_count(), replicas.process_index()) == (1, 0)
    assert replicas.shard(dataset) is dataset
    assert replicas.broadcast(values) is values
    replicas.barrier()
    with open("/proc/self/maps") as maps:
        assert "libmpi" not in maps.read()


def test_replicas_update_a_host_embedding_in_their_order():
    count, steps = 4, 50
    gradients = random_rows(count, 1, 64) * 10 ** np.arange(count, dtype="f")[:, None, None]
    embedding = stoker.nn.HostEmbedding(np.zeros((2, 64), "f"), learning_rate=1.0)

    def step(gradients):
        seen = embedding.lookup(jnp.ones(1, int))
        embedding.update(jnp.ones(1, int), gradients + seen / 8)
        return gradients

    def train(gradients):
        loops.repeat(steps, step, [gradients])
        return gradients

    with units(count) as strategy:
        on_each(strategy, train, gradients)
    expected = np.zeros(64, "f")
    for _ in range(steps):
        for change in gradients[:, 0] + expected / 8:
            expected -= change
    np.testing.assert_array_equal(embedding.table[1], expected)
