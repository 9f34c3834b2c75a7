"""Seeded random programs that mix everything the compiler fuses, on odd shapes.

Values are small integers in the chosen type, so that any order of summing is exact.
"""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

MOST_ELEMENTS = 400_000


class Builder:
    def __init__(self, seed, inputs):
        self.random = random.Random(seed)
        self.values = list(inputs)

    def pick(self):
        return self.random.choice(self.values[-4:] if self.random.random() < 0.8 else self.values)

    def like(self, shape, dtype):
        """An earlier value of this shape, or failing that a pattern."""
        fitting = [x for x in self.values if x.size == math.prod(shape)]
        if fitting and self.random.random() < 0.9:
            return self.random.choice(fitting).reshape(shape).astype(dtype)
        pattern = np.random.default_rng(self.random.getrandbits(32)).integers(-2, 3, shape)
        return jnp.asarray(pattern, dtype)

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def elementwise(self, x):
        y = self.like(x.shape, x.dtype)
        return self.random.choice(
            [
                lambda: x + y,
                lambda: small(x) * small(y),
                lambda: jnp.maximum(x, y),
                lambda: jnp.where(x > y, x - 1, -y),
                lambda: jnp.abs(x) + 1,
                lambda: jnp.maximum(x, 0),
                lambda: x + lax.broadcasted_iota(x.dtype, x.shape, self.axis(x)) % 3,
            ]
        )()

    def transpose(self, x):
        return x.transpose(self.random.sample(range(x.ndim), x.ndim))

    def reshape(self, x):
        shape, left = [], x.size
        for _ in range(self.random.randrange(4)):
            shape.append(self.random.choice([d for d in range(1, 65) if left % d == 0]))
            left //= shape[-1]
        self.random.shuffle(shape)
        return x.reshape(left, *shape)

    def slice(self, x):
        axis = self.axis(x)
        start = self.random.randrange((x.shape[axis] + 2) // 3)
        part = lax.slice_in_dim(x, start, None, self.random.choice([1, 1, 2]), axis)
        return jnp.flip(part, self.axis(x)) if self.random.random() < 0.3 else part

    def concatenate(self, x):
        return jnp.concatenate([x, self.like(x.shape, x.dtype)], self.axis(x))

    def pad(self, x):
        edges = [(0, 0, 0)] * x.ndim
        axis = self.axis(x)
        low = self.random.randint(-1 if x.shape[axis] > 1 else 0, 2)
        edges[axis] = (low, self.random.randrange(3), self.random.choice([0, 0, 1]))
        return lax.pad(x, x.dtype.type(self.random.randrange(2)), edges)

    def reduce(self, x):
        axes = tuple({self.axis(x), self.axis(x)})
        reducer = self.random.choice([jnp.sum, jnp.max, jnp.min])
        totals = small(reducer(small(x), axes, keepdims=True))
        return totals if self.random.random() < 0.3 else x - totals

    def argmax(self, x):
        search = self.random.choice([jnp.argmax, jnp.argmin])
        return x + (search(x, self.axis(x), keepdims=True) % 5).astype(x.dtype)

    def dot(self, x):
        axis, width = self.axis(x), self.random.choice([1, 3, 16, 33, 80])
        form = self.random.randrange(4)
        if form == 0:
            weights = self.like((x.shape[axis], width), x.dtype)
            return small(jnp.tensordot(small(x), small(weights), (axis, 0)))
        if form == 1:
            weights = self.like((width, x.shape[axis]), x.dtype)
            return small(jnp.tensordot(small(weights), small(x), (1, axis)))
        others = [a for a in range(x.ndim) if a != axis]
        batch = others[:1] if form == 2 else []
        summed = others[len(batch) :]
        numbers = ((summed, summed), (batch, batch))
        return small(lax.dot_general(small(x), small(self.like(x.shape, x.dtype)), numbers))

    def convolve(self, x):
        if x.ndim != 4 or x.dtype == np.int32:
            return x
        channels_first = self.random.random() < 0.3
        channels = x.shape[1 if channels_first else 3]
        groups = self.random.choice([1, channels])
        features = self.random.choice([channels, 2 * channels, 20 if groups == 1 else channels])
        window = self.random.randint(1, 3), self.random.randint(1, 3)
        kernel = small(self.like((*window, channels // groups, features), x.dtype))
        layout = "NCHW" if channels_first else "NHWC"
        strides, dilation = (self.random.randint(1, 2), 1), (1, self.random.randint(1, 2))

        def convolution(x, kernel):
            return lax.conv_general_dilated(
                x, kernel, strides, "SAME", None, dilation, (layout, "HWIO", layout), groups
            )

        y, backward = jax.vjp(convolution, small(x), kernel)
        return small(self.random.choice([y, *backward(small(y))]))

    def pool(self, x):
        if x.dtype == np.int32:
            return x
        window, strides = [1] * x.ndim, [1] * x.ndim
        for axis in {self.axis(x), self.axis(x)}:
            window[axis] = min(x.shape[axis], self.random.choice([2, 2, 3, 5]))
            strides[axis] = self.random.choice([1, window[axis]])
        start, combine = self.random.choice([(-np.inf, lax.max), (0.0, lax.add)])
        padding = self.random.choice(["SAME", "VALID"])
        y, backward = jax.vjp(
            lambda x: lax.reduce_window(x, start, combine, window, strides, padding), small(x)
        )
        return small(self.random.choice([y, *backward(small(y))]))

    def index(self, x):
        axis = self.axis(x)
        rows = (slice(None),) * axis + (self.like((5,), np.int32) * 3,)
        picks = self.like(x.shape, np.int32) % x.shape[axis]
        return self.random.choice(
            [
                lambda: x.at[rows].get(mode="clip"),
                lambda: x.at[rows].add(1),
                lambda: jnp.take_along_axis(x, picks, axis),
                lambda: x.at[(0,) * x.ndim].set(7),
            ]
        )()

    def scan(self, x):
        if len(x) > 64:
            return x
        seed = self.random.getrandbits(32)
        constant = self.like(x.shape[1:], x.dtype)

        def step(state, row):
            inner = Builder(seed, [a[None] for a in (*state, constant * 2, row)])
            mixed = small(inner.elementwise(inner.elementwise(inner.pick())))[0]
            return (state[1], mixed), state[0] + mixed

        (first, second), rows = lax.scan(step, (constant, x[0]), x)
        return rows + first - second

    def branch(self, x):
        y = self.like(x.shape, x.dtype)
        return lax.cond(y.ravel()[0] > 0, lambda: x + y, lambda: x)


OPS = [Builder.elementwise] * 5 + [
    getattr(Builder, name)
    for name in (
        *("transpose", "reshape", "slice", "concatenate", "pad", "reduce", "reduce", "argmax"),
        *("dot", "dot", "convolve", "convolve", "pool", "index", "scan", "branch"),
    )
]


def small(x):
    return jnp.clip(x, -3, 3)


def make_program(seed):
    """Returns a function and its arguments. Its first results can take the arguments' memory."""
    choose = random.Random(seed)
    shape = [choose.choice([1, 2, 6, 7, 24, 64])]
    shape += [choose.choice([1, 3, 4, 9, 16, 19, 32]) for _ in range(choose.randint(0, 3))]
    if len(shape) < 3:
        shape[0] *= choose.choice([1, 37, 64])
    shape[0] = min(shape[0], MOST_ELEMENTS // 2 // math.prod(shape[1:]))
    dtype = choose.choice([np.float32, np.float32, np.float32, np.int32])
    inputs = [np.random.default_rng(seed + i).integers(-3, 4, shape).astype(dtype) for i in (0, 1)]

    def program(*inputs):
        builder = Builder(seed, inputs)
        for _ in range(builder.random.randint(3, 14)):
            operation, x = builder.random.choice(OPS), builder.pick()
            if operation is Builder.dot and max(x.shape) > 600:
                continue
            y = operation(builder, x)
            if 0 < y.size <= MOST_ELEMENTS and 0 < y.ndim <= 5:
                builder.values.append(y)
        return [builder.like(x.shape, x.dtype) for x in inputs] + builder.values[-3:]

    return program, inputs
