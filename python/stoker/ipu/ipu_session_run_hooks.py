"""The logging hook, under the IPU's name."""

from stoker._device.logging_hook import LoggingHook as IPULoggingTensorHook

__all__ = ["IPULoggingTensorHook"]
