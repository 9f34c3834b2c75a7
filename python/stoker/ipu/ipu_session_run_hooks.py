"""The logging hook, under the IPU's name."""

from stoker._logging_hook import LoggingHook as IPULoggingTensorHook

__all__ = ["IPULoggingTensorHook"]
