"""What the optimiser does to loops over large tensors."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import assert_trees_close, stoker_device
from test_optimisations import numbers, workspace


def test_a_loop_packs_its_weights_once(plan):
    def recur(w, h):
        return lax.fori_loop(0, 9, lambda _, h: jnp.tanh(h @ w.T), h)

    assert re.search(r", once\n +pack", plan(recur, numbers(200, 200), numbers(8, 200)))


def test_a_scan_does_not_clear_outputs_that_it_overwrites(plan):
    def running_sum(x, reverse):
        return lax.scan(lambda total, row: (total + row,) * 2, x[0], x, reverse=reverse)[1]

    for reverse in (False, True):
        text = plan(lambda x, reverse=reverse: running_sum(x, reverse), numbers(50, 300))
        assert "while of 50 trips" in text
        assert "15000" not in text


def test_a_loop_that_skips_rows_keeps_their_values(plan):
    def every_other(x):
        def write(i, out):
            return lax.dynamic_update_slice(out, x[:1], (i // 2, 0))

        return lax.fori_loop(0, len(x), write, x * 2)

    plan(every_other, numbers(50, 300))


@pytest.mark.parametrize(("limit", "found"), [(128, True), (9, False)])
def test_trip_counts_are_simulated_up_to_the_limit(plan, limit, found):
    def double(x):
        return lax.while_loop(lambda s: s[0] < 1000, lambda s: (s[0] * 2, s[1] + 1), (1, x))

    text = plan(double, numbers(5), options={"while_loop_brute_force_max_trip_count": limit})
    assert ("while of 10 trips" in text) == found


def gated_loss(weights, xs, reverse=False):
    def cell(h, x):
        gate = jax.nn.sigmoid(x + h @ weights[0])
        h = gate * h + (1 - gate) * jnp.tanh(x @ weights[1])
        return h, h * h

    last, squares = lax.scan(cell, xs[0], xs, reverse=reverse)
    return last.sum() + squares.mean()


@pytest.mark.parametrize(("tiles", "reverse"), [(1, False), (2, True), (3, False)])
def test_a_recurrent_gradient_copies_no_slice_and_stacks_no_cheap_value(plan, tiles, reverse):
    xs = numbers(40, 21, 37)
    gradient = jax.grad(lambda *args: gated_loss(*args, reverse), (0, 1))
    text = plan(gradient, [numbers(37, 37), numbers(37, 37)], xs, options={"tiles": tiles})
    assert "gather" not in text
    assert "scatter" not in text
    assert text.count("adding") >= 2
    assert workspace(text) < 5.5 * xs.nbytes


@pytest.mark.parametrize("seed", range(8))
def test_stacks_that_follow_from_each_other_reach_a_second_loop(plan, seed):
    choose = np.random.default_rng(seed)
    ops = [jnp.add, jnp.subtract, jnp.multiply, lambda a, _: 1 - a, lambda a, _: -a]
    ops += [lambda a, _: a, lambda a, _: a.T, lambda a, b: jnp.tanh(a) * b]
    recipe = [(ops[choose.integers(len(ops))], *choose.integers(0, n + 2, 2)) for n in range(9)]
    stacked = choose.choice(11, 8)
    read = choose.choice(8, 6, replace=False)

    def first(carry, x):
        values = [carry, jnp.sin(x + carry)]
        for op, a, b in recipe:
            values.append(op(values[a], values[b]))
        return jnp.tanh(values[-1]), [values[i] for i in stacked]

    def program(xs):
        stacks = lax.scan(first, xs[0], xs, reverse=seed % 2 == 1)[1]
        total, rows = lax.scan(
            lambda total, rows: (total / 2 + sum(rows), rows[0]), xs[1], [stacks[i] for i in read]
        )
        return total, rows, stacks[seed], stacks[read[1]].sum(0) if seed > 5 else 0

    plan(program, numbers(17, 19, 19), options={"allow_recompute": seed % 4 == 3})


@pytest.mark.parametrize("start", [-7, 3, 4000])
def test_slices_in_place_are_clamped_and_see_the_old_table(start):
    def shift(table, other, at):
        piece = lax.dynamic_slice(other, (at + 1,), (333,)) + lax.dynamic_slice(
            other, (at,), (333,)
        )
        return lax.dynamic_update_slice(table, piece, (at,)), piece

    def shift_within(table, _, at):
        return shift(table, table, at)

    for function in (shift, shift_within):
        arguments = numbers(1001), numbers(1001), start
        expected = jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))
        on_device = jax.device_put(jax.tree.map(np.copy, arguments), stoker_device())
        assert_trees_close(jax.jit(function, donate_argnums=0)(*on_device), expected, 0, 0)


@pytest.mark.parametrize("tiles", [1, 2, 3])
@pytest.mark.parametrize("shape", [(2100, 19, 23), (9, 130, 70), (5, 40, 700)])
def test_products_add_to_a_total_that_dies(plan, tiles, shape):
    def accumulate(a, b):
        def step(total, pair):
            x, y = pair
            return lax.optimization_barrier(total + x.T @ y) + (x * x).T @ y, None

        return lax.scan(step, jnp.ones(shape[1:]), (a, b))[0]

    depth, rows, cols = shape
    text = plan(
        accumulate,
        numbers(3, depth, rows),
        numbers(3, depth, cols),
        options={"tiles": tiles},
        tolerance=1e-3,
    )
    assert text.count("adding") == 2


def test_a_total_that_is_still_needed_is_left_alone(plan):
    def residual(h, w):
        return lax.fori_loop(0, 3, lambda _, h: h + h @ w, h)

    def invariant(h, w):
        return lax.fori_loop(0, 3, lambda _, h: h + w @ w, h)

    for function in (residual, invariant):
        assert "adding" not in plan(function, numbers(50, 50), numbers(50, 50))
