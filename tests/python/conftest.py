import os
import signal
import socket

import pytest

from stoker.ops.random import set_seed

# A shell's background job ignores Ctrl-C, and would pass that on to the tests' child processes.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
def _no_global_seed():
    """keras.utils.set_random_seed sets ours too, and it would alter the datasets of later tests."""
    set_seed(None)
