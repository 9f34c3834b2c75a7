"""Which records of which files a split, a slice or a sum of them stands for."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_PART = re.compile(r"([\w-]+)(?:\[([^\]]*)\])?")
_BOUND = re.compile(r"(?:(-?\d[\d_]*(?:\.\d*)?)(%|shard)?)?")


class Split:
    TRAIN, VALIDATION, TEST, ALL = "train", "validation", "test", "all"


class FileInstruction(NamedTuple):
    filename: str
    skip: int
    take: int
    examples_in_shard: int


@dataclass(frozen=True)
class SplitInfo:
    name: str
    file_instructions: Sequence[FileInstruction]
    num_bytes: int | None = None  # of a whole split

    @property
    def shard_lengths(self) -> list[int]:
        return [part.take for part in self.file_instructions]

    @property
    def num_examples(self) -> int:
        return sum(self.shard_lengths)

    @property
    def num_shards(self) -> int:
        return len(self.file_instructions)

    @property
    def filepaths(self) -> list[str]:
        return [part.filename for part in self.file_instructions]

    @property
    def filenames(self) -> list[str]:
        return [path.rpartition("/")[2] for path in self.filepaths]


class _Range(NamedTuple):
    split: SplitInfo
    start: int
    stop: int

    def files(self) -> list[FileInstruction]:
        parts, first = [], 0
        for part in self.split.file_instructions:
            start, stop = max(self.start - first, 0), min(self.stop - first, part.take)
            if start < stop:
                parts.append(part._replace(skip=start, take=stop - start))
            first += part.take
        return parts


class _Selection:
    """Ranges of splits, once the dataset is known."""

    def __init__(self, ranges: Callable[[SplitDict], list[_Range]], text: str) -> None:
        self._ranges, self._text = ranges, text

    def __add__(self, other: Any) -> _Selection:
        return _Selection(
            lambda splits: _ranges(self, splits) + _ranges(other, splits), f"{self}+{other}"
        )

    def __repr__(self) -> str:
        return self._text


class ReadInstruction(_Selection):
    """A slice of one split, in records ("abs"), "%" or "shard"."""

    def __init__(
        self,
        split_name: str,
        from_: float | None = None,
        to: float | None = None,
        unit: str = "abs",
        rounding: str = "closest",
    ) -> None:
        if unit not in ("abs", "%", "shard") or rounding not in ("closest", "pct1_dropremainder"):
            raise ValueError(f"there is no unit {unit!r} with the rounding {rounding!r}")
        bounds = ("" if x is None else f"{x}{unit.removeprefix('abs')}" for x in (from_, to))
        text = f"{split_name}[{':'.join(bounds)}]"

        def place(bound: float, split: SplitInfo) -> int:
            count, records = split.num_examples, bound
            if unit == "shard":
                records = sum(split.shard_lengths[: int(bound)])
            elif unit == "%" and rounding == "closest":
                records = round(bound * count / 100)
            elif unit == "%":
                records = bound * (count // 100)
            if (
                abs(bound) > {"abs": count, "%": 100, "shard": split.num_shards}[unit]
                or records % 1
            ):
                raise ValueError(f"{text} does not fit {count} records in {split.num_shards} files")
            return int(records + count if records < 0 else records)

        def ranges(splits: SplitDict) -> list[_Range]:
            if split_name not in splits:
                raise ValueError(f"there is no split {split_name!r}; there are {', '.join(splits)}")
            split = splits[split_name]
            return [
                _Range(
                    split,
                    place(from_ or 0, split),
                    split.num_examples if to is None else place(to, split),
                )
            ]

        super().__init__(ranges, text)

    @staticmethod
    def from_spec(spec: Any) -> _Selection:
        return _Selection(lambda splits: _ranges(spec, splits), str(spec))


def _parsed(text: str) -> ReadInstruction:
    part = _PART.fullmatch(text)
    texts = [] if not part else (":" if part[2] is None else part[2]).split(":")
    bounds = [found for found in map(_BOUND.fullmatch, texts) if found]
    units = {bound[2] or "abs" for bound in bounds if bound[1]}
    numbers = [(float if "." in x[1] else int)(x[1]) if x[1] else None for x in bounds]
    if units == {"shard"} and len(texts) == 1:
        numbers.append((numbers[0] or 0) + 1 or None)
    if not part or len(bounds) != len(texts) or len(numbers) != 2 or len(units) > 1:
        raise ValueError(f"{text!r} is not a split, as 'train', 'train[:10%]' and 'a[5:9]+b' are")
    return ReadInstruction(part[1], numbers[0], numbers[1], units.pop() if units else "abs")


def _ranges(spec: Any, splits: SplitDict) -> list[_Range]:
    if isinstance(spec, _Selection):
        return spec._ranges(splits)
    if not isinstance(spec, str):
        raise TypeError(f"a split is a string, or comes from even_splits, unlike {spec!r}")
    texts = [text.strip() for text in spec.split("+")]
    names = [name for text in texts for name in (splits if text == Split.ALL else [text])]
    return [part for name in names for part in _parsed(name)._ranges(splits)]


class SplitDict(dict[str, SplitInfo]):
    """The whole splits. It can be asked for a slice or a sum of them too."""

    def __missing__(self, spec: Any) -> SplitInfo:
        return SplitInfo(str(spec), [file for part in _ranges(spec, self) for file in part.files()])

    @property
    def total_num_examples(self) -> int:
        return sum(split.num_examples for split in self.values())


def even_splits(split: Any, n: int, *, drop_remainder: bool = False) -> list[Any]:
    """`n` parts that share no record. The first get what is left over, unless that is dropped."""

    def part(index: int) -> _Selection:
        def share(whole: _Range) -> _Range:
            each, rest = divmod(max(whole.stop - whole.start, 0), n)
            rest *= not drop_remainder
            start, stop = (whole.start + i * each + min(i, rest) for i in (index, index + 1))
            return _Range(whole.split, start, stop)

        return _Selection(
            lambda splits: list(map(share, _ranges(split, splits))),
            f"part {index} of {n} of {split}",
        )

    return list(map(part, range(n)))


def split_for_jax_process(
    split: Any,
    *,
    process_index: int | None = None,
    process_count: int | None = None,
    drop_remainder: bool = False,
) -> Any:
    if process_index is None:
        process_index = importlib.import_module("jax").process_index()
    if process_count is None:
        process_count = importlib.import_module("jax").process_count()
    return even_splits(split, process_count, drop_remainder=drop_remainder)[process_index]
