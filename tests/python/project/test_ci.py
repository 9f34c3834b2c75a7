"""Other tests skip without these, which in CI must not go unnoticed."""

import importlib.util
import os
import shutil

import pytest
from public_records import ENTRIES, MANIFEST

pytestmark = pytest.mark.skipif(not os.environ.get("CI"), reason="only for CI")


@pytest.mark.parametrize("package", ["jax", "keras", "tensorflow", "torch", "xprof"])
def test_the_package_is_installed(package):
    assert importlib.util.find_spec(package), f"the tests that need {package} were skipped"


def test_chromium_is_installed():
    assert shutil.which("chromium"), "the report's page was not opened in a browser"


def test_the_public_records_are_there():
    assert ENTRIES, f"without {MANIFEST}, no file that others wrote was read"
