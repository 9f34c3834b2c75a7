"""Seeded random loops on scalars and short vectors, with branches and loops inside them.

Every op gives one right answer, so the results do not depend on how a loop is run.
"""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

INTEGERS = ["int8", "int16", "int32", "int32", "int64", "int64", "uint8", "uint32", "uint64"]
FLOATS = ["float32", "float64"]
CONSTANTS = [0, 1, 2, 3, 5, 7, 8, 31, 37, 64, 100, 1000, -1, -3, 2**31 - 1, 2**40 + 1, -(2**63)]
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
ARITHMETIC = [lax.add, lax.add, lax.sub, lax.mul, lax.div, lax.max, lax.min]
ON_INTEGERS = [lax.rem, jnp.mod, jnp.floor_divide, lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
ON_INTEGERS += [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]


class Body:
    def __init__(self, seed, values, depth):
        self.random = random.Random(seed)
        self.values = list(values)
        self.depth = depth

    def pick(self, ndim=0):
        fitting = [x for x in self.values if x.ndim == ndim]
        return self.random.choice(fitting[-3:] if self.random.random() < 0.4 else fitting)

    def constant(self, dtype):
        return jnp.asarray(np.array(self.random.choice(CONSTANTS)).astype(dtype))

    def like(self, x):
        fitting = [y for y in self.values if y.shape == x.shape] or [self.pick()]
        y = self.constant(x.dtype) if self.random.random() < 0.4 else self.random.choice(fitting)
        return jnp.broadcast_to(y.astype(x.dtype), x.shape)

    def condition(self):
        x = self.pick()
        test = self.random.choice(COMPARISONS)(x, self.like(x))
        return test if self.random.random() < 0.7 else ~test & self.condition()

    def arithmetic(self, x):
        ops = ARITHMETIC if x.dtype.kind == "f" else ARITHMETIC + ON_INTEGERS
        operands = [x, self.like(x)]
        if self.random.random() < 0.2:
            operands.reverse()
        y = self.random.choice(ops)(*operands)
        return tame(y) if x.dtype.kind == "f" else y

    def unary(self, x):
        if x.dtype.kind == "f":
            return self.random.choice([lax.neg, lax.floor, lambda x: lax.sqrt(abs(x))])(x)
        turn, bits = self.random.randrange(1, 8), 8 * x.dtype.itemsize
        rotated = x << turn | x >> bits - turn
        return self.random.choice([-x, ~x, abs(x), jnp.sign(x), rotated, lax.population_count(x)])

    def convert(self, x):
        return x.astype(self.random.choice(INTEGERS + FLOATS))

    def select(self, x):
        return jnp.where(self.condition(), x, self.like(x))

    def position(self):
        return self.random.choice([1, self.pick().astype("i"), self.pick().astype("i") % 5])

    def index(self, x):
        row = self.pick(1)
        width = self.random.choice([1, len(row) // 2, len(row) - 1])
        part = lax.dynamic_slice(row, [self.position()], [width])
        return self.random.choice(
            [
                lambda: row.at[self.position()].get(mode="clip"),
                lambda: row.at[self.position()].set(x.astype(row.dtype)),
                lambda: row.at[self.position()].max(x.astype(row.dtype)),
                lambda: row.at[1:].min(row[:-1]),
                lambda: lax.dynamic_update_slice(row, -part, [self.position()]),
                lambda: jnp.roll(row, 1),
                lambda: jnp.stack([x, self.like(x), self.like(x)]),
            ]
        )()

    def on_vector(self, _):
        row = self.pick(1)
        change = self.random.choice([Body.arithmetic, Body.arithmetic, Body.select, Body.convert])
        return change(self, row)

    def reduce(self, _):
        row = self.pick(1)
        table = jnp.outer(row.astype("i") % 4, jnp.arange(len(row)) % 3).astype("f")
        return self.random.choice([row.max(), row.min(), table.sum(), (table @ table)[1]])

    def nested(self):
        """A function of the state that gives the next."""
        seed = self.random.getrandbits(32)

        def advance(state, *counters):
            return Body(seed, [*self.values, *state, *counters], self.depth + 1).results(state)

        return advance

    def state(self):
        return [self.pick(self.random.random() < 0.3) for _ in range(self.random.randint(1, 3))]

    def branch(self, x):
        state = self.state()
        if self.random.random() < 0.5:
            return lax.cond(self.condition(), self.nested(), self.nested(), state)
        return lax.switch(x.astype("i") % 4, [self.nested() for _ in range(3)], state)

    def loop(self, x):
        state = self.state()
        advance = self.nested()
        if self.random.random() < 0.4:
            start = self.random.choice([-2, 0, 125])
            return lax.fori_loop(start, start + 4, lambda i, state: advance(state, i), state)
        least = self.random.choice([-2, 0, 1])
        return lax.while_loop(
            lambda both: both[0] > least,
            lambda both: (both[0] - 1, advance(both[1], both[0])),
            (x.astype("i") % 5 - 1, state),
        )[1]

    def results(self, state):
        for _ in range(self.random.randint(2, 30 // (1 + 2 * self.depth))):
            made = self.random.choice(OPS if self.depth == 2 else OPS + CONTROL)(self, self.pick())
            self.values += made if isinstance(made, list) else [made]
        return [self.arithmetic(self.like(x)) if self.depth else self.digest(x) for x in state]

    def digest(self, x):
        """Takes in several values, so that few are left unused."""
        for _ in range(3):
            x = tame(x + self.like(x)) if x.dtype.kind == "f" else x + self.like(x)
        return x if self.random.random() < 0.8 else self.like(x)


OPS = [Body.arithmetic] * 6 + [Body.unary, Body.convert, Body.select, Body.index] * 2
OPS += [Body.on_vector, Body.on_vector, Body.reduce]
CONTROL = [Body.branch, Body.loop]


def tame(x):
    """Keeps infinities and NaNs from taking over."""
    return jnp.where(abs(x) < 1e12, x, 1.5)


def make_loop(seed):
    """Returns a function and its first state."""
    choose = random.Random(seed)
    shapes = [(), (), (choose.choice([3, 8, 21, 70]),)]
    shapes += [choose.choice([(), (), (), (2,), (40,)]) for _ in range(choose.choice([1, 6, 24]))]
    numbers = np.random.default_rng(seed)
    state = [
        np.asarray(numbers.integers(-99, 99, shape)).astype(choose.choice(INTEGERS + FLOATS * 3))
        for shape in shapes
    ]

    def trip(both, _):
        count, state = both
        body = Body(seed, [count, *state], 0)
        return (count + 3, body.results(state)), body.values[-6:]

    return lambda *state: lax.scan(trip, (-7, list(state)), length=9), state
