"""Programs of libraries from PyPI, under vmap. Usage: libraries_jax.py [NAME ...]

Runs each on JAX's default device and on XLA:CPU, and prints what ops_jax.py does.
"""

import jax
import jax.numpy as jnp
from ops_jax import main, normal


def diffrax_gradient(rates):
    """Of an adaptive solve of the Lotka-Volterra equations, by their four rates."""
    import diffrax

    def field(t, y, k):
        return jnp.stack([k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]])

    def loss(k):
        steps = diffrax.PIDController(rtol=1e-6, atol=1e-6)
        problem = diffrax.ODETerm(field), diffrax.Tsit5(), 0, 5, 0.1, jnp.ones(2), k
        return (
            diffrax.diffeqsolve(*problem, stepsize_controller=steps, max_steps=256).ys ** 2
        ).sum()

    return jax.vmap(jax.grad(loss))(rates)


def nuts(features, starts):
    """Sixteen chains of 50 draws, on a logistic regression."""
    import blackjax

    labels = jnp.sign(features.sum(1) + 3 * features[::-1, 0])

    def log_density(weights):
        return jax.nn.log_sigmoid(labels * (features @ weights)).sum() - weights @ weights / 2

    sampler = blackjax.nuts(log_density, 0.05, jnp.ones(features.shape[1]))

    def chain(key, start):
        def draw(state, key):
            return sampler.step(key, state)[0], None

        return jax.lax.scan(draw, sampler.init(start), jax.random.split(key, 50))[0].position

    return jax.vmap(chain)(jax.random.split(jax.random.key(0), len(starts)), starts)


ROWS = {
    "diffrax_gradient": (diffrax_gradient, lambda: [1 + normal(256, 4, dtype="f8") / 10]),
    "nuts": (nuts, lambda: [normal(500, 10, dtype="f8"), normal(16, 10, dtype="f8") / 10]),
}

if __name__ == "__main__":
    main(ROWS)
