"""Each private name that Stoker lists exists, and none is used that is not listed."""

import importlib
import re
from pathlib import Path

import pytest

import stoker

PACKAGE = Path(stoker.__file__).parent
OWN = {"_plan", "_shares", "_replace", "_running"}  # of our own objects
OWN |= {"_entered", "_layer_key", "_replication", "_scope", "_stoker_strategy"}


@pytest.mark.parametrize("package", ["_keras", "_tensorflow"])
def test_the_listed_attributes_are_those_in_use(package):
    private = importlib.import_module(f"stoker.{package}.private")
    text = "".join(path.read_text() for path in (PACKAGE / package).rglob("*.py"))
    text = re.sub(
        r"^ *(from|import) .*|^ATTRIBUTES = [^}]*|^[A-Z_]+ = \"keras.*",
        "",
        text,
        flags=re.MULTILINE,
    )
    used = re.findall(r'(?<!self)(?<!stoker)\.(_[a-z]\w*)|"(_[a-z]\w*)"', text)
    listed = " ".join(private.ATTRIBUTES.values()).split()
    assert {"".join(pair) for pair in used} - OWN == set(listed)


def test_keras_has_the_listed_names():
    from stoker._keras import private

    assert all(getattr(private, name) for name in private.HOMES)
