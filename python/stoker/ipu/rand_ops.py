"""Dropout, under the IPU's name."""

from stoker.nn import dropout

__all__ = ["dropout"]
