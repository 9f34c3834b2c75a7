"""The infeed queue, under the IPU's name."""

from stoker.ipu._feeds import IPUInfeedQueue

__all__ = ["IPUInfeedQueue"]
