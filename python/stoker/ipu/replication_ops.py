"""A replica's number, under the IPU's name."""

from typing import Any

from stoker import replicas

__all__ = ["replication_index"]


def replication_index(name: str | None = None) -> Any:
    return replicas.index()
