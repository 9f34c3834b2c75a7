import os
import random
import signal
import socket
import sys

import pytest

from stoker import _core, config
from stoker.ops.random import set_seed

# A shell's background job ignores Ctrl-C, and would pass that on to the tests' child processes.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ.setdefault("STOKER_FLAGS", "--compiler.verify_plan")

# Keras reads this once, when it or TensorFlow is first imported, whichever test does that.
os.environ["KERAS_BACKEND"] = "jax"
# The tests take JAX's default device, in 32 bits, for their oracle.
for variable in ("JAX_PLATFORMS", "JAX_ENABLE_X64", "TF_POPLAR_FLAGS", "POPLAR_ENGINE_OPTIONS"):
    os.environ.pop(variable, None)


@pytest.fixture(scope="session", autouse=True)
def _loopback_only(tmp_path_factory):
    """Hides the user's credentials, and aims every store and metadata service, for Stoker and for
    any client library, at a port of ours that refuses connections."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{refusing.getsockname()[1]}"
        for name in list(os.environ):
            if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_", "GCE_", "BOTO_")):
                patch.delenv(name)
        for name, value in {
            "HOME": str(tmp_path_factory.mktemp("home")),
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": host,
            "GCE_METADATA_IP": host,
            "STORAGE_EMULATOR_HOST": f"http://{host}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{host}",
            "AWS_ENDPOINT_URL": f"http://{host}",
            "no_proxy": "127.0.0.1,localhost",
            "NO_PROXY": "127.0.0.1,localhost",
        }.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def _independent_of_other_tests():
    """Starts each random stream afresh, and afterwards puts the configuration back."""
    set_seed(None)  # keras.utils.set_random_seed sets it, and it alters every dataset
    random.seed(0)  # from which Keras seeds its initialisers
    config.seed_rounding(0)
    _core.seed_rng(0)
    before = config._current
    yield
    if ipu_config := sys.modules.get("stoker.ipu.config"):
        ipu_config._applied = None
    if config._current != before:
        config._apply(before)
