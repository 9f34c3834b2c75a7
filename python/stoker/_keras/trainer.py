"""Extends Keras's JAX trainer for models on the device. Others compute exactly as before."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from stoker import _nest
from stoker._device import feed as _feed
from stoker._device import replication, running, synthetic
from stoker._keras import grouping, infeed, private, replicated
from stoker._keras.call import Call, Spare
from stoker._keras.infeed import Batches, Loop

# The parts of the state of each kind of step, by the names that the trainer keeps them under.
_STATE_NAMES = {
    "train": [
        "trainable_variables",
        "non_trainable_variables",
        "optimizer_variables",
        "metrics_variables",
    ],
    "test": ["trainable_variables", "non_trainable_variables", "metrics_variables"],
    "predict": ["trainable_variables", "non_trainable_variables"],
}


_current_call: contextvars.ContextVar[Call | None] = contextvars.ContextVar("call", default=None)
_scope_by_model: weakref.WeakKeyDictionary[Any, running.Scope] = weakref.WeakKeyDictionary()


class _StepFunction:
    """Stands for a trainer's train_function, test_function or predict_function."""

    def __init__(self, model: Any, kind: str, plain: Callable[..., Any]) -> None:
        self._model = model
        self._kind = kind
        self._plain = plain
        self._names = _STATE_NAMES[kind]
        self._steps = model.steps_per_execution
        self._groups = grouping.of(model) if kind == "train" else None
        if self._groups is not None:
            self._steps = self._groups.groups_per_execution(model)
        self._last_metrics: Any = None
        self._spare = Spare(model, self._names)

    @functools.cached_property
    def _loop(self) -> Loop:
        if self._kind == "train":
            plain = self._model.train_step
            if self._groups is not None:
                plain = functools.partial(self._groups.step, self._model)
            step = replicated.step(self._model, plain)
            return Loop(step, self._steps, keeps_all=False, replicated=True)
        if self._kind == "test":
            return Loop(self._model.test_step, self._steps, keeps_all=False)

        def predict_step(state: Any, batch: Any) -> tuple[Any, Any]:
            outputs, non_trainable = self._model.predict_step(state, batch)
            return outputs, (state[0], non_trainable)

        return Loop(predict_step, self._steps, keeps_all=True)

    def __call__(self, state: Any, batches: Any) -> Any:
        if self._kind != "train":
            return self._run_on_replicas(state, batches)
        try:
            results = self._run_on_replicas(state, batches)
        except StopIteration:
            # For an epoch that has no step, Keras has reset the metrics, which would log zeroes,
            # and has taken the variables from the model, which would lose them.
            if self._last_metrics is not None:
                kept = *state[:-1], self._last_metrics
                vars(self._model)["_jax_state"] = dict(zip(self._names, kept, strict=True))
            raise
        self._last_metrics = results[1][-1]
        return results

    def _run_on_replicas(self, state: Any, batches: Any) -> Any:
        """Only training from an infeed has several replicas in a process."""
        call = _current_call.get()
        is_dealt = self._kind == "train" and isinstance(batches, Batches)
        if is_dealt or (call is not None and call.replication.local == 1):
            return self._run(state, batches)
        with replication.local_count(1):
            return self._run(state, batches)

    def _run(self, state: Any, batches: Any) -> Any:
        call = _current_call.get()
        if self._groups is not None and not isinstance(batches, Batches):
            vars(self._model)["_jax_state"] = dict(zip(self._names, state, strict=True))
            self._model.jax_state_sync()
            grouping.refuse_single_batch(self._model)
        if call is None or call.model is not self._model:
            return self._spare.run(self._plain, state, batches)
        call.keep(self._names, state)
        if self._kind == "train" and call.checks_batches:
            call.checks_batches = False
            batches = replicated.check_own_batches(batches)
        if isinstance(batches, Batches):
            results = self._run_fed(call, state, batches)
        else:
            run = functools.partial(self._spare.run, self._plain, state, batches)
            results = call.step(self._names, None, run)
        running.after_run()
        return results

    def _run_fed(self, call: Call, state: Any, batches: Batches) -> tuple[Any, Any]:
        parts = []
        trains = self._kind == "train"
        replicas = call.replication.local if trains else 1
        left = self._steps * replicas
        while left > 0:
            layout = batches.feed.peek()
            if trains and call.replication.processes > 1:
                layout = layout if replicated.all_processes(layout is not None) else None
            if layout is None:
                break
            most = -(-left // replicas)
            run = functools.partial(self._spare.run, self._loop.run, state, batches, layout, most)
            outputs, state, done = call.step(self._names, batches, run)
            parts.append(outputs)
            # Processes must make as many calls, however many batches each has taken.
            left -= done if call.replication.processes == 1 else -(-done // replicas) * replicas
        if not parts:
            raise StopIteration
        if self._kind == "predict" and len(parts) > 1:
            return jax.tree.map(lambda *rows: np.concatenate(rows), *parts), state
        return parts[-1], state


def _can_feed(model: Any, adapter: Any) -> bool:
    """The other cases take Keras's own path, a batch at a time through Python."""
    dataset = getattr(adapter, "plain_dataset", None)
    return (
        dataset is not None
        and all(map(_feed.is_numeric, _nest.flatten(dataset.element_spec)))
        and bool(model.jit_compile)
        and not model.run_eagerly
        and private.distribution() is None
        and not private.config.is_nnx_enabled()
        and getattr(private.config, "x64_mode", str)() != "explicit_x64"
    )


def _warn_of_infeed_options(call: Call) -> None:
    asked = {"prefetch_depth": call.has_own_depth, "synthetic data": synthetic.replaces("infeed")}
    for name in filter(asked.get, asked):
        warnings.warn(
            f"{name} has no effect on these batches, which go through Python and not through an "
            "infeed: see docs/keras.md",
            stacklevel=1,
        )


def _feeding(get_iterator: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(get_iterator)
    def get_batches(epochs: Any) -> Any:
        call = _current_call.get()
        if call is None:
            return get_iterator(epochs)
        depth = _feed.check_depth(call.scope.prefetch_depth)
        if epochs is call.grouped:
            batches, groups = epochs.data_adapter.get_numpy_iterator, grouping.of(call.model)
            count = infeed.count_batches(epochs)
            return infeed.HostBatches(batches, groups, depth, call.scope.ordinal, count)
        if not _can_feed(call.model, epochs.data_adapter):
            _warn_of_infeed_options(call)
            return get_iterator(epochs)
        count = infeed.count_batches(epochs)
        feed = _feed.Feed(epochs.data_adapter.plain_dataset, depth, call.scope.ordinal)
        on_host = functools.partial(get_iterator, weakref.proxy(epochs))
        return Batches(feed, on_host, count)

    return get_batches


def _preparing(reset: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(reset)
    def reset_and_prepare(epochs: Any) -> None:
        reset(epochs)
        call = _current_call.get()
        if call is not None and call.awaits_fit:
            call.awaits_fit = False
            if grouping.of(call.model) is not None:
                call.grouped = epochs
            is_fed = epochs is call.grouped or _can_feed(call.model, epochs.data_adapter)
            replicated.prepare_fit(call.model, epochs, is_fed)
            call.checks_batches = replicated.may_share_batches(epochs.data_adapter)

    return reset_and_prepare


def _scope_of(model: Any) -> running.Scope | None:
    """A model that was made in a scope stays on its device, unless another is chosen."""
    scope = running.scope.get() or _scope_by_model.get(model)
    if scope is not None and running.chosen_device() is None:
        return scope
    device = running.default_device()
    return None if device is None else (scope or running.Scope(0))._replace(ordinal=device.id)


def _fitting_replicas(model: Any) -> contextlib.AbstractContextManager[None]:
    groups = grouping.of(model)
    if groups is None or groups.count_replicas is None:
        return contextlib.nullcontext()
    return replication.local_count(groups.count_replicas())


def _on_device(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def on_device(model: Any, *args: Any, prefetch_depth: int | None = None, **kwargs: Any) -> Any:
        outer = _current_call.get()
        if outer is not None and outer.model is model and prefetch_depth is None:
            return method(model, *args, **kwargs)
        if method.__name__ == "fit":
            grouping.show_fit(model, *args, **kwargs)
        scope = _scope_of(model)
        if scope is None:
            if prefetch_depth is not None:
                raise ValueError("prefetch_depth needs a model on the stoker device")
            if method.__name__ == "fit":
                grouping.refuse_off_device(model)
            return method(model, *args, **kwargs)
        if prefetch_depth is None:
            prefetch_depth = grouping.prefetch_depths.get(model)
        if prefetch_depth is not None:
            scope = scope._replace(prefetch_depth=_feed.check_depth(prefetch_depth))
        call = Call(model, scope)
        call.awaits_fit = method.__name__ == "fit"
        call.has_own_depth = prefetch_depth is not None
        token = _current_call.set(call)
        try:
            with (
                jax.default_device(scope.device),
                running.own_errors(),
                call.catching_ctrl_c(),
                _fitting_replicas(model) if call.awaits_fit else contextlib.nullcontext(),
            ):
                return method(model, *args, **kwargs)
        except BaseException:
            model.jax_state_sync()  # only fit does this by itself
            raise
        finally:
            _current_call.reset(token)

    return on_device


def _making(kind: str, make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def make_function(model: Any, *args: Any, **kwargs: Any) -> None:
        earlier = getattr(model, f"{kind}_function", None)
        make(model, *args, **kwargs)
        made = getattr(model, f"{kind}_function")
        if made is not earlier:
            setattr(model, f"{kind}_function", _StepFunction(model, kind, made))

    return make_function


def _replicating(make: Callable[..., Any]) -> Callable[..., Any]:
    """For batches that go through Python, which processes still train on together."""

    @functools.wraps(make)
    def make_function(model: Any, step: Any, *args: Any, **kwargs: Any) -> Any:
        if step == model.train_step:
            step = replicated.step(model, step)
        return make(model, step, *args, **kwargs)

    return make_function


def _noting_scope(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def init(model: Any, *args: Any, **kwargs: Any) -> None:
        initialise(model, *args, **kwargs)
        if (scope := running.scope.get()) is not None:
            _scope_by_model[model] = scope

    return init


def patch(module: Any) -> None:
    """Takes the module of Keras's JAX trainer."""
    trainer = getattr(module, "JAXTrainer", None) or module.Trainer
    trainer.__init__ = _noting_scope(trainer.__init__)
    for name in ("fit", "evaluate", "predict"):
        setattr(trainer, name, _on_device(getattr(trainer, name)))
    for kind in _STATE_NAMES:
        name = f"make_{kind}_function"
        setattr(trainer, name, _making(kind, getattr(trainer, name)))
    trainer._make_function = _replicating(trainer._make_function)
    module.JAXEpochIterator.reset = _preparing(module.JAXEpochIterator.reset)
    module.JAXEpochIterator._get_iterator = _feeding(module.JAXEpochIterator._get_iterator)
