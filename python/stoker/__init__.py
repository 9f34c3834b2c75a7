"""Stoker: a TFRecord input engine and an XLA device for the CPU."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from stoker import _imports

if TYPE_CHECKING:
    from stoker import config as config
    from stoker import custom_ops as custom_ops
    from stoker import data as data
    from stoker import dtypes as dtypes
    from stoker import errors as errors
    from stoker import image as image
    from stoker import io as io
    from stoker import ipu as ipu
    from stoker import layers as layers
    from stoker import loops as loops
    from stoker import nn as nn
    from stoker import ops as ops
    from stoker import pipelining as pipelining
    from stoker import replicas as replicas
    from stoker import tf as tf
    from stoker import tfds as tfds
    from stoker import train as train
    from stoker._device.benchmarks import dataset_benchmark as dataset_benchmark
    from stoker._device.benchmarks import infeed_benchmark as infeed_benchmark
    from stoker._device.logging_hook import LoggingHook as LoggingHook
    from stoker._device.profile import profile as profile
    from stoker._device.queues import InfeedQueue as InfeedQueue
    from stoker._device.queues import OutfeedMode as OutfeedMode
    from stoker._device.queues import OutfeedQueue as OutfeedQueue
    from stoker._device.saved_step import load_state as load_state
    from stoker._device.saved_step import save_step as save_step
    from stoker._explain import explain as explain
    from stoker._keras.profile_callback import ProfileCallback as ProfileCallback
    from stoker._strategy import Strategy as Strategy
    from stoker.config import Config as Config
    from stoker.config import configure as configure
    from stoker.config import devices as devices
    from stoker.config import seed_rounding as seed_rounding

_SUBMODULES = (
    "config",
    "custom_ops",
    "data",
    "dtypes",
    "errors",
    "image",
    "io",
    "ipu",
    "layers",
    "loops",
    "nn",
    "ops",
    "pipelining",
    "replicas",
    "tf",
    "tfds",
    "train",
)

# Each name, and the module that defines it.
_NAMES = {
    "Config": "config",
    "InfeedQueue": "_device.queues",
    "LoggingHook": "_device.logging_hook",
    "OutfeedMode": "_device.queues",
    "OutfeedQueue": "_device.queues",
    "ProfileCallback": "_keras.profile_callback",
    "Strategy": "_strategy",
    "dataset_benchmark": "_device.benchmarks",
    "infeed_benchmark": "_device.benchmarks",
    "configure": "config",
    "devices": "config",
    "explain": "_explain",
    "load_state": "_device.saved_step",
    "profile": "_device.profile",
    "save_step": "_device.saved_step",
    "seed_rounding": "config",
}


def _extend_keras(_: object) -> None:
    from stoker._keras import hook

    hook.install()


def _call_in_jax(*args: Any, **options: Any) -> Any:
    from stoker._jax import maps

    return maps.call(*args, **options)


def _offer_jax(foreign: Any) -> None:
    _imports.when_loaded("jax", lambda _: foreign.callers.append(_call_in_jax))


# The input engine knows neither Keras nor JAX, so they are joined here.
_imports.when_loaded("stoker.ops._tracing.foreign", _offer_jax)
_imports.when_loaded("stoker.data", _extend_keras)


def __getattr__(name: str) -> Any:
    """`import stoker` loads nothing; `stoker.data` and the rest load at first use."""
    if name == "Strategy" and importlib.util.find_spec("jax") is None:
        return importlib.import_module("stoker._tensorflow.strategy").Strategy
    if name in _NAMES:
        return getattr(importlib.import_module(f"stoker.{_NAMES[name]}"), name)
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    return importlib.import_module(f"stoker.{name}")


def __dir__() -> list[str]:
    return [*_SUBMODULES, *_NAMES]
