"""The partitions of a RaggedFeature. Each record's, or each step's, count from its own start."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stoker import dtypes, ops
from stoker.ops._boxes import RaggedTensor
from stoker.ops._functions import segments
from stoker.ops._tracing.values import operand, required


@dataclass(frozen=True)
class _Partition:
    key: str


class RowLengths(_Partition):
    pass


class RowLimits(_Partition):
    pass


class RowSplits(_Partition):
    pass


class RowStarts(_Partition):
    pass


class ValueRowIds(_Partition):
    pass


@dataclass(frozen=True)
class UniformRowLength:
    length: int


def _by_record(x: Any) -> Any:
    """With one row for each record or step."""
    if not isinstance(x, RaggedTensor):
        return RaggedTensor.from_row_lengths(x, [ops.size(x, dtypes.int64)])
    return RaggedTensor.from_row_splits(x.flat_values, ops.cast(x.nested_row_splits[-1], "int64"))


def _lengths(partition: Any, numbers: Any, counts: Any) -> Any:
    """Those of each record's rows. `counts` are how many things each has to put into rows."""
    if isinstance(partition, RowLengths):
        return numbers
    if isinstance(partition, ValueRowIds):
        rows = ops.maximum(ops.reduce_max(numbers, 1), -1) + 1
        starts = segments.splits_of(rows)
        ids = numbers.values + ops.gather(starts, numbers.value_rowids())
        found = RaggedTensor.from_value_rowids(ids, ids, starts[-1])
        return RaggedTensor.from_row_lengths(found.row_lengths(), rows)
    if isinstance(partition, RowLimits):
        numbers = ops.concat([ops.zeros_like(counts)[:, None], numbers], 1)
    elif isinstance(partition, RowStarts):
        numbers = ops.concat([numbers, counts[:, None]], 1)
    elif not isinstance(partition, RowSplits):
        raise TypeError(f"expected a partition such as RaggedFeature.RowLengths, not {partition!r}")
    return numbers[:, 1:] - numbers[:, :-1]


def apply(parsed: Any, feature: Any, numbers: Mapping[str, Any]) -> Any:
    """`parsed` are the feature's values, and `numbers` the features that its partitions name."""
    rows, kind = _by_record(parsed), feature.row_splits_dtype
    values, counts = rows.values, rows.row_lengths()
    for part in reversed(feature.partitions):
        if not isinstance(part, UniformRowLength):
            lengths = _lengths(part, _by_record(numbers[part.key]), counts)
            same = ops.shape(lengths.row_splits)[0] == ops.shape(counts)[0] + 1
            message = f"the partition {part.key!r} does not fit its values"
            totals = required(operand(ops.reduce_sum(lengths, 1)), operand(same), message)
            flat = required(operand(lengths.values), operand(totals == counts), message)
            values = RaggedTensor.from_row_lengths(values, ops.cast(flat, kind))
            counts = lengths.row_lengths()
            continue
        message = f"a record's values do not fill rows of {part.length}"
        counts = required(
            operand(counts // part.length), operand(counts % part.length == 0), message
        )
        if isinstance(values, RaggedTensor):
            values = RaggedTensor.from_uniform_row_length(values, part.length)
        else:
            values = ops.reshape(values, [-1, part.length, *values.shape[1:]])
    if not isinstance(parsed, RaggedTensor):
        return values
    splits = [*parsed.nested_row_splits[:-1], ops.cast(segments.splits_of(counts), kind)]
    return RaggedTensor.from_nested_row_splits(values, splits)
