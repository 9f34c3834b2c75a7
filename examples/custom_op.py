"""Builds custom_op.c, and fits the frequency of its activation to data."""

import subprocess
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

import stoker


def build(folder: Path) -> Path:
    source, library = Path(__file__).with_suffix(".c"), folder / "libsnake.so"
    flags = ["-O2", "-shared", "-fPIC", "-I", stoker.custom_ops.include_dir()]
    subprocess.run(["cc", *flags, source, "-lm", "-o", library], check=True)
    return library


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        snake = stoker.custom_ops.CustomOp(build(Path(folder)), "snake")

    def fit(frequency, x, y):
        gradient = jax.grad(lambda a: jnp.mean((snake(x, a) - y) ** 2))
        return jax.lax.fori_loop(0, 200, lambda _, a: a - gradient(a), frequency)

    x = jnp.linspace(-2, 2, 256)
    y = x + jnp.sin(1.5 * x) ** 2 / 1.5
    print(f"frequency: {stoker.Strategy().run(fit, (1.0, x, y)):.3f}")


if __name__ == "__main__":
    main()
