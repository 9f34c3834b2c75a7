"""The mode of an outfeed queue. Pickles name it by this module, so it stays here."""

import enum


class OutfeedMode(enum.Enum):
    """Which entries an outfeed queue keeps."""

    ALL = "all"
    LAST = "get_last"
