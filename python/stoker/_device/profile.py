"""Recording a profile. docs/profiling.md is the guide."""

import os
from pathlib import Path
from typing import Self

from stoker import _core


class Recording:
    """After the `with` block, `path` is the file that was written."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._directory = os.fsencode(directory)
        self.path: Path | None = None

    def __enter__(self) -> Self:
        _core.start_profile(self._directory)
        return self

    def __exit__(self, *exception: object) -> None:
        self.path = Path(os.fsdecode(_core.stop_profile()))


def profile(directory: str | os.PathLike[str]) -> Recording:
    """Records where the whole process's time goes, for `stoker report DIRECTORY`.

    with stoker.profile("profiles"):
        model.fit(dataset)
    """
    return Recording(directory)
