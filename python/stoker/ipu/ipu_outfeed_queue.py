"""The outfeed queue, under the IPU's names."""

from stoker._device.queues import OutfeedMode as IPUOutfeedMode
from stoker.ipu._feeds import IPUOutfeedQueue

__all__ = ["IPUOutfeedMode", "IPUOutfeedQueue"]
