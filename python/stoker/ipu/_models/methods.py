"""The IPU's methods of a Keras model. This module imports Keras only once one is called."""

from __future__ import annotations

import dataclasses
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
    graph: Any = None  # for a subclassed model, a functional one that calls the same layers
    stages: list[int | None] | None = None
    accumulation: _Options = dataclasses.field(default_factory=_Options)
    pipelining: _Options = dataclasses.field(default_factory=_Options)
    layout: dict[str, Any] = dataclasses.field(default_factory=dict)


_settings: weakref.WeakKeyDictionary[Any, _Settings] = weakref.WeakKeyDictionary()
_asynchronous: weakref.WeakSet[Any] = weakref.WeakSet()
_LAYOUT = ("device_mapping", "pipeline_schedule", "recomputation_mode")
_WITHOUT_EFFECT = ("accumulate_outfeed", "use_v2_gradient_accumulation_optimizer")


def _settings_of(model: Any, changes: bool = False) -> _Settings:
    from stoker.ipu._models import stages

    if model not in _settings:
        _settings[model] = _Settings(stages=stages.from_scopes(model))
    if changes:
        model.train_function = None
    return _settings[model]


def _graph_of(model: Any, data: Any = None) -> Any:
    """The model that is cut into stages. `data` is what fit was given."""
    from stoker.ipu._models import stages

    settings = _settings_of(model)
    if stages.is_graph(model):
        return model
    if settings.graph is None:
        settings.graph = stages.trace(model, data)
        settings.stages = stages.from_scopes(settings.graph)
    return settings.graph


def _see_data(model: Any, data: Any) -> None:
    if _settings_of(model).pipelining.count:
        _graph_of(model, data)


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
    widths = [1] * stages.check(_graph_of(model), settings.stages)
    layout = Layout.read(widths, *map(settings.layout.get, _LAYOUT))
    numbers = settings.stages
    pipeline = _groups.Pipeline(
        lambda x: stages.cut(numbers, _graph_of(x)), layout, options.averages, options.dtype
    )
    return grouping.Grouping(options.count, pipeline, layout.count_replicas)


def _set_options(
    options: _Options, count: int | None, normalises: Any, others: dict[str, Any]
) -> None:
    """None leaves an option as it is. Later SDKs take a method in the place of `normalises`."""
    from stoker.ipu import pipelining_ops
    from stoker.ipu._config.names import warn_no_effect
    from stoker.ipu.gradient_accumulation import GradientAccumulationReductionMethod as Method
    from stoker.pipelining._accumulation import check_count

    choice = others.pop("gradient_accumulation_reduction_method", None) or normalises
    averages = choice if isinstance(choice, int | None) else Method.parse(choice) is not Method.SUM
    dtype = others.pop("dtype", None) or others.pop("gradient_accumulation_dtype", None)
    for name, value in others.items():
        if name not in (*pipelining_ops._WITHOUT_EFFECT, *_WITHOUT_EFFECT):
            raise TypeError(f"there is no option {name!r}")
        if value:
            warn_no_effect(name, stacklevel=3)
    if count is not None:
        options.count = check_count("gradient_accumulation_steps_per_replica", count)
    if averages is not None:
        options.averages = bool(averages)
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

    return stages.describe(_graph_of(model), _settings_of(model).stages)


def set_pipeline_stage_assignment(model: Any, pipeline_stage_assignment: Sequence[Any]) -> None:
    from stoker.ipu._models import stages

    numbers = stages.read(_graph_of(model), pipeline_stage_assignment)
    stages.check(_graph_of(model), numbers)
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
    """If so, callbacks see every step, which is then an execution of its own."""
    (_asynchronous.add if asynchronous else _asynchronous.discard)(model)
    model.train_function = model.test_function = model.predict_function = None


def _get_steps(model: Any) -> Any:
    return 1 if model in _asynchronous else vars(model).get("steps_per_execution", 1)


def _set_steps(model: Any, steps: Any) -> None:
    vars(model)["steps_per_execution"] = steps


def set_infeed_queue_options(
    model: Any, prefetch_depth: int | None = None, optimise_latency: bool = False
) -> None:
    from stoker._device import feed
    from stoker.ipu._config.names import without_effect

    without_effect(optimise_latency=(optimise_latency, False))
    if prefetch_depth is not None:
        grouping.prefetch_depths[model] = feed.check_depth(prefetch_depth)


def set_outfeed_queue_options(
    model: Any, buffer_depth: int = 3, optimise_latency: bool = False
) -> None:
    from stoker.ipu._config.names import without_effect

    without_effect(buffer_depth=(buffer_depth, 3), optimise_latency=(optimise_latency, False))


def set_replication_options(model: Any, replicated_metric_reduction_method: Any = "NONE") -> None:
    """Metrics always cover the batches of all replicas."""
    from stoker.ipu._config.names import without_effect

    method = getattr(replicated_metric_reduction_method, "name", replicated_metric_reduction_method)
    without_effect(replicated_metric_reduction_method=(method.upper() in ("NONE", "MEAN"), True))


def install(models: Any) -> None:
    """Takes the module that defines keras.Model."""
    grouping.finders.append(_grouping)
    grouping.watchers.append(_see_data)
    models.Model.steps_per_execution = property(_get_steps, _set_steps)
    for method in (
        get_pipeline_stage_assignment,
        print_pipeline_stage_assignment_summary,
        reset_pipeline_stage_assignment,
        set_asynchronous_callbacks,
        set_gradient_accumulation_options,
        set_infeed_queue_options,
        set_outfeed_queue_options,
        set_pipeline_stage_assignment,
        set_pipelining_options,
        set_replication_options,
    ):
        setattr(models.Model, method.__name__, method)
