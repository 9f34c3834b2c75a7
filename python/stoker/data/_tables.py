"""Datasets of named columns: CSV files, and batches of parsed Examples."""

from __future__ import annotations

import collections
import contextlib
import csv
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _arrays, dtypes, errors, io, ops
from stoker.data._dataset import AUTOTUNE, Dataset
from stoker.data._readers import TextLineDataset, TFRecordDataset, _file_names

_SEPARATORS = ",;\t|"


def _rows(name: Any, compression: str | None, buffer_size: int | None, quotes: bool) -> Dataset:
    """As lines, but for the line breaks within quotes."""
    sizes = {"quoted": int(quotes)}
    return TextLineDataset(name, compression, buffer_size, name="CSV", _sizes=sizes)


def _is_filled(row: Any) -> Any:
    return ops.strings.length(row) > 0


class CsvDataset(Dataset):
    """A tuple of scalars for each row of CSV files. The arguments are those of `io.decode_csv`.

    Blank lines are skipped, unless there is only one column and it has a default.
    """

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        if exclude_cols is not None:
            if select_cols is not None:
                raise errors.InvalidArgumentError("give select_cols or exclude_cols, not both")
            select_cols = sorted(
                {*range(len(record_defaults) + len(exclude_cols))} - {*exclude_cols}
            )
        first, *others = record_defaults
        keeps_blanks = not (others or select_cols or isinstance(first, dtypes.DType)) and np.size(
            first
        )
        keeps_blanks = keeps_blanks and use_quote_delim

        def read(name: Any) -> Dataset:
            rows = _rows(name, compression_type, buffer_size, use_quote_delim)
            return (rows if keeps_blanks else rows.filter(_is_filled)).skip(int(header))

        def decode_csv(row: Any) -> Any:
            row = ops.where(_is_filled(row), row, '""') if keeps_blanks else row
            return tuple(
                io.decode_csv(
                    row, record_defaults, field_delim, use_quote_delim, na_value, select_cols
                )
            )

        vars(self).update(vars(_file_names(filenames).flat_map(read).map(decode_csv)))


def _default_for(texts: Sequence[str]) -> Any:
    """Of the narrowest type that holds all of a column's sample."""
    with contextlib.suppress(ValueError):
        if texts and not any("_" in text for text in texts):
            with contextlib.suppress(ValueError, OverflowError):
                whole = np.array(list(map(int, texts)), np.int64)
                return np.zeros(
                    (), np.int32 if (whole == whole.astype(np.int32)).all() else np.int64
                )
            fits = all(not np.finfo(np.float32).max < abs(np.float64(x)) < np.inf for x in texts)
            return np.zeros((), np.float32 if fits else np.float64)
    return ""


def _column_names(headers: dict[str, list[str]], separator: str) -> list[str]:
    names = next(iter(headers.values()))
    for path, found in headers.items():
        if found != names or not found:
            raise ValueError(f"the header of {path} is missing or differs: {found}, not {names}")
    if len(names) == 1 and (others := [x for x in _SEPARATORS if x != separator and x in names[0]]):
        raise ValueError(f"the header is {names[0]!r:.80}; set field_delim={others[0]!r}")
    return names


def _chosen(names: Sequence[str], selected: Sequence[str | int] | None) -> list[int]:
    if len(set(names)) != len(names):
        raise ValueError(f"a column's name is repeated in {list(names)}")
    numbers: dict[str | int, int] = {key: i for i, name in enumerate(names) for key in (i, name)}
    for key in selected or ():
        if key not in numbers:
            raise ValueError(f"there is no column {key!r}; there are {', '.join(names)}")
    return sorted({numbers[key] for key in selected or names})


def _batches(
    rows: Dataset, size: int, drop: bool, epochs: int | None, buffer: int | None, seed: int | None
) -> Dataset:
    rows = rows.shuffle(buffer, seed) if buffer else rows
    return (rows if epochs == 1 else rows.repeat(epochs)).batch(size, drop or epochs is None)


def _labelled(features: Any, label: str | None) -> Any:
    return features if label is None else (features, features.pop(label))


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[str | int] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
) -> Dataset:
    """Batches as dicts of columns. Names come from the header, and types from the first rows.
    `sloppy` permits another order, and changes nothing."""
    paths = list(map(bytes.decode, Dataset.list_files(file_pattern, False).as_numpy_iterator()))

    def fields(path: str, first: int, count: int | None) -> list[list[str]]:
        rows = _rows(path, compression_type, None, use_quote_delim).filter(_is_filled).skip(first)
        texts = (row.decode(errors="replace") for row in rows.take(-1 if count is None else count))
        quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE
        return list(csv.reader(texts, delimiter=field_delim, quoting=quoting))

    if column_names is None:
        if not header:
            raise ValueError("files without a header need column_names")
        column_names = _column_names(
            {path: [*fields(path, 0, 1), []][0] for path in paths}, field_delim
        )
    chosen = _chosen(column_names, select_columns)
    names = [column_names[i] for i in chosen]
    if label_name is not None and label_name not in names:
        raise ValueError(
            f"there is no column {label_name!r} for the label; there are {', '.join(names)}"
        )
    if column_defaults is None:
        each = (row for path in paths for row in fields(path, int(header), num_rows_for_inference))
        sample = [
            row
            for row in itertools.islice(each, num_rows_for_inference)
            if len(row) == len(column_names)
        ]
        column_defaults = [
            _default_for([row[i] for row in sample if row[i] not in ("", na_value)]) for i in chosen
        ]
    defaults = [x if isinstance(x, dtypes.DType) else _arrays.as_array(x) for x in column_defaults]

    def read(path: Any) -> Dataset:
        columns = None if select_columns is None else chosen
        rows = CsvDataset(
            path,
            defaults,
            compression_type,
            None,
            header,
            field_delim,
            use_quote_delim,
            na_value,
            columns,
        )
        return rows.ignore_errors() if ignore_errors else rows

    def named(*columns: Any) -> Any:
        return _labelled(collections.OrderedDict(zip(names, columns, strict=True)), label_name)

    rows = Dataset.list_files(file_pattern, shuffle, shuffle_seed).interleave(
        read, num_parallel_reads or 1
    )
    batches = _batches(
        rows, batch_size, False, num_epochs, shuffle and shuffle_buffer_size, shuffle_seed
    )
    return batches.map(named).prefetch(prefetch_buffer_size or AUTOTUNE)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Any,
    reader: Callable[..., Dataset] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Batches of parsed Examples. `sloppy_ordering` permits another order, and changes nothing."""
    if label_key is not None and label_key not in features:
        raise ValueError(f"there is no feature {label_key!r} for the label")

    def parse(records: Any) -> Any:
        return _labelled(io.parse_example(records, features), label_key)

    rows = Dataset.list_files(file_pattern, shuffle, shuffle_seed).interleave(
        lambda path: (reader or TFRecordDataset)(path, *reader_args or ()), reader_num_threads or 1
    )
    batches = _batches(
        rows,
        batch_size,
        drop_final_batch,
        num_epochs,
        shuffle and shuffle_buffer_size,
        shuffle_seed,
    )
    return batches.map(parse, parser_num_threads).prefetch(prefetch_buffer_size or AUTOTUNE)
