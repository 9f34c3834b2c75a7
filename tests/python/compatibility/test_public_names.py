"""A released name stays, and none is promised by accident."""

import difflib
import re

from public_names import BUILD, PINNED, ROOT, exported_symbols, public_names

from stoker import _core


def test_the_public_names_are_the_pinned_ones():
    changes = difflib.unified_diff(PINNED.read_text().splitlines(), list(public_names()), n=0)
    changed = "\n".join(line for line in changes if re.match(r"[+-]\w", line))
    assert not changed, f"If you mean to promise this, run public_names.py:\n{changed}"


def test_the_libraries_export_what_the_headers_declare():
    headers = "".join(path.read_text() for path in ROOT.glob("include/stoker/*.h"))
    declared = {*re.findall(r"^STK_API [^(;]*?(stk_\w+)\(", headers, re.MULTILINE), "GetPjrtApi"}
    assert set(exported_symbols(BUILD / "libstoker.so")) == declared
    assert set(exported_symbols(_core.__file__)) == {*declared, "PyInit__core"}
