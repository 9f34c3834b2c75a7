"""How the gradients of several batches become one."""

from __future__ import annotations

import enum

__all__ = ["GradientAccumulationReductionMethod"]


class GradientAccumulationReductionMethod(enum.Enum):
    """The two means are the same here."""

    SUM = 0
    MEAN = 1
    RUNNING_MEAN = 2

    @classmethod
    def parse(cls, reduction_method: object) -> GradientAccumulationReductionMethod:
        """Takes a member, or its name in any case."""
        name = str(getattr(reduction_method, "name", reduction_method)).upper()
        if name not in cls.__members__:
            raise ValueError(f"{reduction_method!r} is not one of {', '.join(cls.__members__)}")
        return cls[name]
