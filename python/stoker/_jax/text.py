"""Gives compiled functions their `as_text()`, which the plugin sends among the cost figures."""

from typing import Any

from stoker._jax import private
from stoker._jax.primitives import PLATFORM


def register() -> None:
    """JAX would ask for the text in XLA's own format."""
    executable: Any = private.Executable
    their_text, their_costs = executable.as_text, executable.cost_analysis

    def is_ours(self: Any) -> bool:
        return bool(self.xla_extension_executable().client.platform == PLATFORM)

    def as_text(self: Any) -> Any:
        return their_costs(self)["text"] if is_ours(self) else their_text(self)

    def cost_analysis(self: Any) -> Any:
        costs = their_costs(self)
        return {k: v for k, v in costs.items() if k != "text"} if is_ours(self) else costs

    executable.as_text, executable.cost_analysis = as_text, cost_analysis
