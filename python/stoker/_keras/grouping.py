"""Models whose `fit` takes several batches for each update of the weights."""

from __future__ import annotations

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterator
from typing import Any


@dataclasses.dataclass(frozen=True)
class Grouping:
    """A group has up to `count` batches of one shape, stacked on a new first axis."""

    count: int
    step: Callable[..., Any]  # the model, then the arguments of its train_step with a group as data
    count_replicas: Callable[[], int] | None = None  # if a replica needs several units

    def groups_per_execution(self, model: Any) -> int:
        return max(1, int(model.steps_per_execution) // self.count)

    def check_steps(self, steps_per_epoch: int | None, replicas: int) -> None:
        if steps_per_epoch and steps_per_epoch % (self.count * replicas):
            raise ValueError(
                f"each update of the weights takes {self.count * replicas} batches, so "
                f"steps_per_epoch must be a multiple of that, not {steps_per_epoch}"
            )


# Higher layers add these. Each gives a model's grouping as its options stand, or None.
finders: list[Callable[[Any], Grouping | None]] = []
watchers: list[Callable[[Any, Any], None]] = []  # first see the model and the x of each fit
prefetch_depths: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # by model


def show_fit(model: Any, x: Any = None, *_: Any, **__: Any) -> None:
    for watch in watchers:
        watch(model, x)


def of(model: Any) -> Grouping | None:
    return next(filter(None, (find(model) for find in finders)), None)


def refuse_off_device(model: Any) -> None:
    if of(model) is not None:
        raise ValueError(
            "a model with a pipeline or gradient accumulation needs a strategy's scope"
        )


def refuse_single_batch(model: Any) -> None:
    if of(model) is not None:
        raise ValueError("a model with a pipeline or gradient accumulation trains only through fit")


@contextlib.contextmanager
def replaced(owner: Any, name: str, method: Callable[..., Any]) -> Iterator[None]:
    """Gives one of Keras's objects another method, unseen by its tracking of attributes."""
    earlier = vars(owner).get(name)
    vars(owner)[name] = method
    try:
        yield
    finally:
        del vars(owner)[name]
        if earlier is not None:
            vars(owner)[name] = earlier


def optimizers_of(model: Any) -> list[Any]:
    from keras.optimizers import Optimizer

    return list({id(x): x for x in vars(model).values() if isinstance(x, Optimizer)}.values())
