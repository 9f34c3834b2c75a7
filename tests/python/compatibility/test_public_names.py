"""A name that the manual shows stays, and Stoker offers none of its own that it does not show."""

import re

import pytest
from public_names import BUILD, PINNED, ROOT, exported_symbols, is_borrowed, is_shown, offered_names

from stoker import _core


@pytest.fixture(scope="module")
def offered():
    return set(offered_names())


def test_every_pinned_name_is_offered(offered):
    has_torch = any(line.startswith("stoker.torch.") for line in offered)
    lines = PINNED.read_text().splitlines()
    pinned = {line for line in lines if has_torch or not line.startswith("stoker.torch.")}
    assert not sorted(pinned - offered)


def test_every_name_of_our_own_is_documented_and_pinned(offered):
    own = {line for line in offered if not is_borrowed(line)}
    assert not sorted(line for line in own if not is_shown(line)), "document it, or make it private"
    assert not sorted(own - set(PINNED.read_text().splitlines())), "run public_names.py"


def test_the_libraries_export_what_the_headers_declare():
    headers = "".join(path.read_text() for path in ROOT.glob("include/stoker/*.h"))
    declared = {*re.findall(r"^STK_API [^(;]*?(stk_\w+)\(", headers, re.MULTILINE), "GetPjrtApi"}
    assert set(exported_symbols(BUILD / "libstoker.so")) == declared
    assert set(exported_symbols(_core.__file__)) == {*declared, "PyInit__core"}
