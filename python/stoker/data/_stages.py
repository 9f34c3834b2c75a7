"""Adding a stage to a plan."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker import _arrays, _core, _nest, _seeds, dtypes, errors, ops
from stoker.data import _arguments, _sharing
from stoker.data._options import Options
from stoker.ops._tensor import Traced
from stoker.ops._tracing import paths, recording
from stoker.ops._tracing.values import as_plain_tensor, as_tensor, may_draw

AUTOTUNE = -1


class Stage:
    """The last stage of a plan. A Dataset is one of these with tf.data's methods."""

    _plan: _core.Plan
    _spec: Any
    _options: Options | None
    _shares: _sharing.Sharing


def integer(value: Any) -> int | None:
    return None if value is None else operator.index(value)


def unless_automatic(value: Any) -> int | None:
    return None if integer(value) == AUTOTUNE else integer(value)


def parallelism(calls: Any, name: str = "num_parallel_calls") -> int | None:
    count = unless_automatic(calls)
    if count is not None and count < 1:
        raise errors.InvalidArgumentError(f"{name} must be positive or AUTOTUNE, not {count}")
    return count


def integers(**values: Any) -> dict[str, int | None]:
    """Settings, any of which may be computed from the arguments of an interleave function."""
    settings = {}
    for name, value in values.items():
        if not isinstance(value, Traced):
            settings[name] = integer(value)
        elif value.dtype.is_integer and not value.shape.rank:
            wide = value if value.dtype is dtypes.int64 else ops.cast(value, dtypes.int64)
            settings[f"{name}.argument"] = _arguments.column(wide)
        else:
            raise TypeError(f"{name} must be one integer, not {value}")
    return settings


def label(method: str, name: str | None, detail: object = None) -> dict[str, str]:
    """What `explain` calls a stage."""
    detail = getattr(detail, "__name__", detail if isinstance(detail, int | np.integer) else None)
    text = method if detail is None else f"{method}({detail})"
    return {"_label": text if name is None else f"{text} {name!r}"}


def stage(
    kind: str,
    inputs: Sequence[Stage],
    spec: Any,
    function: _core.MapFn | None = None,
    /,
    **settings: Any,
) -> Stage:
    """Adds the stage that a file KIND.c under src/data/stages defines."""
    for source in inputs:
        if not isinstance(source, Stage):
            raise TypeError(f"expected a Dataset, found {source!r:.200}")
    dataset = Stage()
    plans = tuple(source._plan for source in inputs)
    dataset._plan = _core.dataset(kind, plans, _arrays.settings(settings), function)
    dataset._spec = spec
    dataset._shares = _sharing.of_stage(kind, (source._shares for source in inputs), settings)
    chosen = [source._options for source in inputs if source._options]
    dataset._options = functools.reduce(Options.merge, chosen) if chosen else None
    return dataset


def _columns(tensors: Sequence[Traced]) -> _arrays.Array:
    return np.array([_arguments.column(tensor) for tensor in tensors], np.int64)


def specs_of(tensors: Any) -> Any:
    return _nest.map_leaves(lambda tensor: tensor._spec, tensors)


class Trace(NamedTuple):
    params: list[Traced]
    returned: Any
    function: _seeds.Function


def trace(source: Stage, function: Callable[..., Any]) -> Trace:
    element = _nest.map_leaves(Traced, source._spec)
    with _seeds.in_function() as traced:
        returned = paths.call(function, element, _arguments.column)
    return Trace(_nest.flatten(element), returned, traced)


def mapped(source: Stage, traced: Trace, returned: Any, **settings: Any) -> Stage:
    """`returned` is computed from the parameters of `traced`."""
    params = traced.params
    results = _nest.map_leaves(as_tensor, returned)
    captured = _arguments.captured(params, _nest.flatten(results))
    if all(param.shape.rank and param.shape[0] is None for param in params):
        settings["_loose_rows"] = 1
    if captured:
        source = stage("capture", [source], None, columns=_columns(captured))
    function = paths.build([*params, *captured], _nest.flatten(results))
    if may_draw(_nest.flatten(results)):
        settings |= _seeds.of_map(traced.function)
    return stage("map", [source], specs_of(results), function, **settings)


def from_argument(values: Any) -> Stage:
    """A dataset of one element, computed from the parameters of the interleave function."""
    tensors = _nest.map_leaves(as_tensor, values)
    return stage("argument", [], specs_of(tensors), columns=_columns(_nest.flatten(tensors)))


def interleaved(source: Stage, function: Callable[..., Stage], **settings: Any) -> Stage:
    traces = []

    @functools.wraps(function, updated=())
    def once(*element: Any) -> Stage:
        traces.append(recording.tracing())
        if traces[1:] and traces[-1] is traces[-2]:  # for the other side of an `if`
            raise TypeError(
                "an `if` on a tensor cannot choose between datasets: compute the datasets' "
                "arguments with `where`, or use filter or choose_from_datasets"
            )
        return function(*element)

    with _arguments.collected() as used:
        traced = trace(source, once)
    params, body, _ = traced
    if not isinstance(getattr(body, "_plan", None), type(source._plan)):
        raise TypeError(f"the function must return a Dataset, not {body!r}")
    if list(map(id, used)) != list(map(id, params[: len(used)])):
        source = mapped(source, traced, tuple(used), _label="map(arguments)")
    return stage(
        "interleave", [source, body], body._spec, _function=traced.function.number, **settings
    )


def filtered(source: Stage, predicate: Callable[..., Any], **settings: Any) -> Stage:
    traced = trace(source, predicate)
    verdict = as_tensor(traced.returned)
    if verdict.dtype is not dtypes.bool or verdict.shape.rank:
        raise ValueError(f"the predicate must return one bool, not {verdict}")
    judged = mapped(source, traced, (*traced.params, verdict), **label("map", None, predicate))
    return stage("filter", [judged], source._spec, **settings)


def _common_leaf(first: Any, second: Any) -> Any:
    if (type(first), first.dtype, first._form()) != (type(second), second.dtype, second._form()):
        raise TypeError(f"the datasets' elements differ: {first} and {second}")
    return first._replace(shape=first.shape.most_specific_compatible_shape(second.shape))


def in_one_form(datasets: Sequence[Any]) -> Sequence[Any]:
    """Such that they all hold their sparse and ragged tensors alike."""

    def plain(dataset: Any) -> Any:
        pack = _nest.packer(dataset._spec)
        return dataset.map(lambda *x: pack(list(map(as_plain_tensor, _nest.flatten(x)))))

    forms = {tuple(x._form() for x in _nest.flatten(each._spec)) for each in datasets}
    is_mixed = len(forms) > 1 and any(map(any, forms))
    return list(map(plain, datasets)) if is_mixed else datasets


def common_spec(datasets: Sequence[Stage]) -> Any:
    """One that the elements of all the datasets fit."""
    specs = [dataset._spec for dataset in datasets]
    outlines = [_nest.map_leaves(lambda leaf: 0, spec) for spec in specs]
    for spec, outline in zip(specs, outlines, strict=True):
        if outline != outlines[0]:
            raise TypeError(f"the datasets' elements differ: {specs[0]} and {spec}")
    columns = zip(*map(_nest.flatten, specs), strict=True)
    return _nest.packer(specs[0])([functools.reduce(_common_leaf, leaves) for leaves in columns])
