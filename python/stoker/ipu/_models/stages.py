"""Which stage of a pipeline each layer of a Keras model is in."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import keras

from stoker._keras import private
from stoker.pipelining._accumulation import check_count

_open_stage: contextvars.ContextVar[int | None] = contextvars.ContextVar("stage", default=None)
_stage_by_node: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


@functools.cache
def _watch_nodes() -> None:
    initialise = private.Node.__init__

    @functools.wraps(initialise)
    def init(node: Any, *args: Any, **kwargs: Any) -> None:
        initialise(node, *args, **kwargs)
        if (stage := _open_stage.get()) is not None:
            _stage_by_node[node] = stage

    private.Node.__init__ = init


class PipelineStage:
    """The layers that are called inside, while a model is built, are in this stage."""

    def __init__(self, stage: int) -> None:
        self._stage = check_count("stage", stage, 0)

    def __enter__(self) -> PipelineStage:
        _watch_nodes()
        self._token = _open_stage.set(self._stage)
        return self

    def __exit__(self, *exception: object) -> None:
        _open_stage.reset(self._token)


@dataclasses.dataclass
class SequentialLayerPipelineStageAssignment:
    layer: Any
    pipeline_stage: int | None = None


@dataclasses.dataclass
class FunctionalLayerPipelineStageAssignment:
    """For one call of a layer, which `node_index` counts."""

    layer: Any
    node_index: int
    pipeline_stage: int | None = None

    @property
    def inbound_layers(self) -> list[Any]:
        node = private.calls_of(self.layer)[self.node_index]
        return [parent.operation for parent in node.parent_nodes]


def _calls(model: Any) -> list[Any]:
    """The nodes of a functional model that call a layer, in the order in which they run."""
    return [n for n in private.nodes_of(model) if isinstance(n.operation, keras.layers.Layer)]


def is_graph(model: Any) -> bool:
    return isinstance(model, keras.Sequential | keras.Function)


def _symbolic_inputs(model: Any, data: Any) -> Any:
    def like(x: Any) -> Any:
        return keras.Input(tuple(x.shape)[1:], dtype=x.dtype.name.replace("float64", "float32"))

    if hasattr(data, "element_spec"):
        data = keras.utils.unpack_x_y_sample_weight(data.element_spec)[0]
    if all(hasattr(x, "dtype") for x in keras.tree.flatten(data)):
        return keras.tree.map_structure(like, data)
    if (shape := private.built_shape(model)) is None:
        raise ValueError("to find a subclassed model's stages, first call model.build(input_shape)")
    return keras.tree.map_shape_structure(lambda x: keras.Input(x[1:]), shape)


def trace(model: Any, data: Any) -> Any:
    """A functional model with the layers of a subclassed one, as its `call` uses them."""
    inputs = _symbolic_inputs(model, data)
    try:
        outputs = model.call(
            inputs, **({"training": True} if private.takes_training(model) else {})
        )
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"to be cut into stages, a model's call must use only layers and keras.ops: {error}"
        ) from error
    graph = keras.Model(inputs, outputs)
    model(inputs)  # which marks it as built
    if loose := {id(x) for x in model.weights} - {id(x) for x in graph.weights}:
        name = next(x.path for x in model.weights if id(x) in loose)
        raise ValueError(f"{name} would be in no stage: move it to a layer that the model calls")
    return graph


def from_scopes(model: Any) -> list[int | None] | None:
    """The stages that PipelineStage gave, if it gave any."""
    if isinstance(model, keras.Sequential) or not isinstance(model, keras.Function):
        return None
    stages = [_stage_by_node.get(node) for node in _calls(model)]
    return None if set(stages) <= {None} else stages


def describe(model: Any, stages: Sequence[int | None] | None) -> list[Any]:
    given = itertools.repeat(None) if stages is None else stages
    if isinstance(model, keras.Sequential):
        return list(map(SequentialLayerPipelineStageAssignment, model.layers, given))
    return [
        FunctionalLayerPipelineStageAssignment(
            node.operation, private.calls_of(node.operation).index(node), stage
        )
        for node, stage in zip(_calls(model), given, strict=False)
    ]


def read(model: Any, assignment: Sequence[Any]) -> list[int | None]:
    """Takes what `describe` gives, in any order, or for a Sequential model a list of numbers."""

    def key(entry: Any) -> tuple[int, int]:
        return id(getattr(entry, "layer", None)), getattr(entry, "node_index", 0)

    expected = describe(model, None)
    if len(assignment) != len(expected):
        raise ValueError(f"the model calls {len(expected)} layers, not {len(assignment)}")
    if isinstance(model, keras.Sequential) and not any(hasattr(x, "layer") for x in assignment):
        return list(assignment)
    given = {key(entry): entry for entry in assignment}
    if missing := [entry.layer.name for entry in expected if key(entry) not in given]:
        raise ValueError(f"the assignment lacks {missing[0]}: use get_pipeline_stage_assignment()")
    return [given[key(entry)].pipeline_stage for entry in expected]


def _stage_of_each_node(model: Any, stages: Sequence[Any]) -> dict[Any, int]:
    """An op that is no layer runs as soon as its inputs are there."""
    found: dict[Any, int] = dict(zip(_calls(model), stages, strict=True))
    for node in private.nodes_of(model):
        earliest = max((found.get(parent, 0) for parent in node.parent_nodes), default=0)
        if found.setdefault(node, earliest) < earliest:
            raise ValueError(
                f"{node.operation.name} is in stage {found[node]}, but needs stage {earliest}"
            )
    return found


def check(model: Any, stages: Sequence[Any]) -> int:
    """Returns the number of stages."""
    for entry in describe(model, stages):
        if entry.pipeline_stage is None:
            raise ValueError(f"{entry.layer.name} is in no pipeline stage, while other layers are")
        check_count(f"the stage of {entry.layer.name}", entry.pipeline_stage, 0)
    if empty := set(range(max(stages))) - set(stages):
        raise ValueError(f"pipeline stage {min(empty)} has no layer")
    if not isinstance(model, keras.Sequential):
        _stage_of_each_node(model, stages)
    elif list(stages) != sorted(stages):
        raise ValueError(f"the stages of a Sequential model must not fall, as {list(stages)} do")
    return int(max(stages)) + 1


def cut(stages: Sequence[Any], model: Any) -> list[list[Any]]:
    """For each stage, layers to call one after the other. They share the model's weights."""
    count = max(stages) + 1
    if isinstance(model, keras.Sequential):
        pairs = list(zip(model.layers, stages, strict=True))
        return [[layer for layer, stage in pairs if stage == n] for n in range(count)]
    nodes = _stage_of_each_node(model, stages)
    tensors = {id(x): (x, -1) for x in model.inputs}
    tensors |= {id(x): (x, stage) for node, stage in nodes.items() for x in node.outputs}
    last_use = {id(x): count for x in model.outputs}
    for node, stage in nodes.items():
        for x in node.input_tensors:
            last_use[id(x)] = max(stage, last_use.get(id(x), 0))

    def crossing(n: int) -> Any:
        """What goes from earlier stages to stage n or later."""
        if n in (0, count):
            return private.structures_of(model)[n == count]
        live = [x for key, (x, made) in tensors.items() if made < n <= last_use.get(key, -1)]
        return live[0] if len(live) == 1 else live

    def part(n: int) -> Any:
        """Calls the stage's layers again, on inputs of its own."""
        made = {
            id(x): keras.Input(batch_shape=x.shape, dtype=x.dtype) if n else x
            for x in keras.tree.flatten(crossing(n))
        }
        inputs = keras.tree.map_structure(lambda x: made[id(x)], crossing(n))
        for node in (node for node in private.nodes_of(model) if nodes[node] == n):
            args, kwargs = node.arguments.fill_in(made)
            results = keras.tree.flatten(node.operation(*args, **kwargs))
            made.update(zip(map(id, node.outputs), results, strict=True))

        def output(x: Any) -> Any:  # Keras loses an output that is also an input
            is_new = tensors[id(x)][1] == n
            return made[id(x)] if is_new else keras.layers.Identity(autocast=False)(made[id(x)])

        outputs = keras.tree.map_structure(output, crossing(n + 1))
        return keras.Model(inputs, outputs, name=f"stage_{n}")

    return [[part(n)] for n in range(count)]
