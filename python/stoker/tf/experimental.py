"""The names of tf.experimental that input pipelines use."""

from stoker.data._optional import Optional

__all__ = ["Optional"]
