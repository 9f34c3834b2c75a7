"""The strategy, under the IPU's names."""

from stoker.ipu._feeds import IPUStrategy

IPUStrategyV1 = IPUStrategy

__all__ = ["IPUStrategy", "IPUStrategyV1"]
