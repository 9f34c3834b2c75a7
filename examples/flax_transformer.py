"""Trains a small transformer to write digits backwards, with Flax and Optax, on the device."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

jax.config.update("jax_platforms", "stoker,cpu")  # the only line that names Stoker

DIGITS, LENGTH, WIDTH = 10, 8, 64


class Block(nnx.Module):
    def __init__(self, rngs):
        self.attention_norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(4, WIDTH, decode=False, rngs=rngs)
        self.mlp = nnx.Sequential(
            nnx.LayerNorm(WIDTH, rngs=rngs),
            nnx.Linear(WIDTH, 4 * WIDTH, rngs=rngs),
            nnx.gelu,
            nnx.Linear(4 * WIDTH, WIDTH, rngs=rngs),
        )

    def __call__(self, x):
        x += self.attention(self.attention_norm(x))
        return x + self.mlp(x)


class Transformer(nnx.Module):
    def __init__(self, rngs):
        self.digits = nnx.Embed(DIGITS, WIDTH, rngs=rngs)
        self.positions = nnx.Embed(LENGTH, WIDTH, rngs=rngs)
        self.blocks = nnx.Sequential(Block(rngs), Block(rngs))
        self.head = nnx.Linear(WIDTH, DIGITS, rngs=rngs)

    def __call__(self, digits):
        return self.head(self.blocks(self.digits(digits) + self.positions(jnp.arange(LENGTH))))


@nnx.jit
def train_step(model, optimizer, key):
    digits = jax.random.randint(key, (64, LENGTH), 0, DIGITS)

    def loss(model):
        logits = model(digits)
        return optax.softmax_cross_entropy_with_integer_labels(logits, digits[:, ::-1]).mean()

    value, gradients = nnx.value_and_grad(loss)(model)
    optimizer.update(model, gradients)
    return value


model = Transformer(nnx.Rngs(0))
updates = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-3))
optimizer = nnx.Optimizer(model, updates, wrt=nnx.Param)
for step in range(101):
    loss = train_step(model, optimizer, jax.random.key(step))
    if step % 20 == 0:
        print(f"step {step}: loss {loss:.3f}")

digits = jnp.array([3, 1, 4, 1, 5, 9, 2, 6])
print(f"{digits} backwards is {model(digits).argmax(-1)}, on {loss.device.platform}")
