"""Keras in a strategy's scope on the TensorFlow backend, and the IPU's extensions on both."""

import os
import subprocess
import sys

import keras_cases
import numpy as np
import pytest


@pytest.mark.parametrize("case", keras_cases.ANY_BACKEND)
def test_on_jax(case):
    case()


def test_on_tensorflow():
    environment = {**os.environ, "KERAS_BACKEND": "tensorflow"}
    command = [sys.executable, keras_cases.__file__]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_the_ipus_packages_import():
    from stoker.ipu.ops.rnn_ops import LSTMStateTuple
    from stoker.ipu.optimizers.cross_replica_optimizer import CrossReplicaOptimizer

    from stoker import ipu
    from stoker.ipu.keras.layers import LSTM

    assert (LSTM, LSTMStateTuple) == (ipu.layers.LSTM, ipu.rnn_ops.LSTMStateTuple)
    assert CrossReplicaOptimizer is ipu.keras.optimizers.CrossReplicaOptimizer


def test_the_ipus_layer_norm_is_over_the_last_axis():
    from stoker import ipu

    x = np.random.default_rng(0).normal(size=(2, 3, 5)).astype("f")
    expected = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3)
    np.testing.assert_allclose(ipu.layers.LayerNormalization()(x), expected, atol=1e-5)


def test_flags_count_until_the_system_is_configured(monkeypatch):
    from stoker import config, ipu

    with monkeypatch.context() as patch:
        patch.setenv("TF_POPLAR_FLAGS", "--max_compilation_threads=5")
        ipu.config.IPUConfig().configure_ipu_system()
        assert config.get_option("flags.max_compilation_threads") == 5
    ipu.config.IPUConfig().configure_ipu_system()
    assert config.get_option("flags.max_compilation_threads") != 5
