"""The IPU's methods of a Keras model. This module imports Keras only once one is called."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from stoker._keras import grouping


@dataclasses.dataclass
class _Options:
    count: int | None = None
    averages: bool = False
    dtype: Any = None


@dataclasses.dataclass
class _Settings:
    stages: list[int | None] | None
    accumulation: _Options = dataclasses.field(default_factory=_Options)
    pipelining: _Options = dataclasses.field(default_factory=_Options)
    layout: dict[str, Any] = dataclasses.field(default_factory=dict)


_settings: weakref.WeakKeyDictionary[Any, _Settings] = weakref.WeakKeyDictionary()
_LAYOUT = ("device_mapping", "pipeline_schedule", "recomputation_mode")
_AVERAGES = {"sum": False, "mean": True, "running_mean": True}


def _settings_of(model: Any, changes: bool = False) -> _Settings:
    from stoker.ipu._models import stages

    if model not in _settings:
        _settings[model] = _Settings(stages.from_scopes(model))
    if changes:
        model.train_function = None
    return _settings[model]


def _grouping(model: Any) -> grouping.Grouping | None:
    from stoker.ipu._models import stages
    from stoker.pipelining import _groups
    from stoker.pipelining._layout import Layout

    settings = _settings_of(model)
    if settings.stages is None:
        if settings.pipelining.count:
            raise ValueError("the model has pipelining options, but its layers are in no stages")
        options = settings.accumulation
        if (options.count or 1) == 1:
            return None
        step = _groups.Accumulation(options.averages, options.dtype)
        return grouping.Grouping(options.count or 1, step)
    options = settings.pipelining
    if options.count is None:
        raise ValueError(
            "the model has pipeline stages, so call "
            "set_pipelining_options(gradient_accumulation_steps_per_replica=...) before fit"
        )
    widths = [1] * stages.check(model, settings.stages)
    layout = Layout.read(widths, *map(settings.layout.get, _LAYOUT))
    cut = functools.partial(stages.cut, settings.stages)
    pipeline = _groups.Pipeline(cut, layout, options.averages, options.dtype)
    return grouping.Grouping(options.count, pipeline, layout.count_replicas)


def _set_options(
    options: _Options, count: int | None, averages: bool | None, others: dict[str, Any]
) -> None:
    """None leaves an option as it is."""
    from stoker.ipu._config.names import warn_no_effect
    from stoker.ipu.pipelining_ops import _WITHOUT_EFFECT
    from stoker.pipelining._accumulation import check_count

    if (method := others.pop("gradient_accumulation_reduction_method", None)) is not None:
        averages = _AVERAGES.get(str(getattr(method, "name", method)).lower())
        if averages is None:
            raise ValueError(f"the reduction method is one of {list(_AVERAGES)}, not {method!r}")
    dtype = others.pop("dtype", None) or others.pop("gradient_accumulation_dtype", None)
    for name, value in others.items():
        if name not in (*_WITHOUT_EFFECT, "accumulate_outfeed"):
            raise TypeError(f"there is no option {name!r}")
        if value:
            warn_no_effect(name, stacklevel=3)
    if count is not None:
        options.count = check_count("gradient_accumulation_steps_per_replica", count)
    options.averages = options.averages if averages is None else averages
    options.dtype = getattr(dtype, "as_numpy_dtype", dtype) or options.dtype


def set_gradient_accumulation_options(
    model: Any,
    gradient_accumulation_steps_per_replica: int | None = None,
    experimental_normalize_gradients: bool | None = None,
    **options: Any,
) -> None:
    """`fit` sums the gradients of so many batches for each update, or else takes their mean."""
    _set_options(
        _settings_of(model, changes=True).accumulation,
        gradient_accumulation_steps_per_replica,
        experimental_normalize_gradients,
        options,
    )


def set_pipelining_options(
    model: Any,
    gradient_accumulation_steps_per_replica: int | None = None,
    device_mapping: Sequence[int] | None = None,
    accumulate_outfeed: bool | None = None,
    experimental_normalize_gradients: bool | None = None,
    **options: Any,
) -> None:
    """As `set_gradient_accumulation_options`, for a model with stages."""
    settings = _settings_of(model, changes=True)
    options |= {"device_mapping": device_mapping, "accumulate_outfeed": accumulate_outfeed}
    layout = {name: options.pop(name, None) for name in _LAYOUT}
    count = gradient_accumulation_steps_per_replica
    _set_options(settings.pipelining, count, experimental_normalize_gradients, options)
    settings.layout |= {name: value for name, value in layout.items() if value is not None}


def get_pipeline_stage_assignment(model: Any) -> list[Any]:
    from stoker.ipu._models import stages

    return stages.describe(model, _settings_of(model).stages)


def set_pipeline_stage_assignment(model: Any, pipeline_stage_assignment: Sequence[Any]) -> None:
    from stoker.ipu._models import stages

    numbers = stages.read(model, pipeline_stage_assignment)
    stages.check(model, numbers)
    _settings_of(model, changes=True).stages = numbers


def reset_pipeline_stage_assignment(model: Any) -> None:
    _settings_of(model, changes=True).stages = None


def print_pipeline_stage_assignment_summary(
    model: Any, line_length: int | None = None, print_fn: Callable[[str], Any] | None = None
) -> None:
    rows = [("Layer", "Stage")]
    for entry in get_pipeline_stage_assignment(model):
        rows.append((f"{entry.layer.name} ({type(entry.layer).__name__})", entry.pipeline_stage))
    width = (line_length or 60) - len(" Stage")
    for layer, stage in rows:
        (print_fn or print)(f"{layer:{width}.{width}} {stage}")


def set_asynchronous_callbacks(model: Any, asynchronous: bool = False) -> None:
    """Callbacks run after each execution."""
    from stoker.ipu._config.names import warn_no_effect

    if asynchronous:
        warn_no_effect("asynchronous callbacks", stacklevel=2)


def install(models: Any) -> None:
    """Takes the module that defines keras.Model."""
    grouping.finders.append(_grouping)
    for method in (
        get_pipeline_stage_assignment,
        print_pipeline_stage_assignment_summary,
        reset_pipeline_stage_assignment,
        set_asynchronous_callbacks,
        set_gradient_accumulation_options,
        set_pipeline_stage_assignment,
        set_pipelining_options,
    ):
        setattr(models.Model, method.__name__, method)
