"""The scripts around the library: set-up, the layer check, the demo's data and the bench driver."""

import gzip
import hashlib
import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


def load(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, ROOT / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_tree(root, sources):
    for name, text in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_layer_check_names_each_upward_include(tmp_path):
    sources = {
        "include/stoker/a.h": '#include "base/a.h"',
        "src/compiler/compile.c": '#include "compiler/lower/a.h"',
        "src/compiler/lower/deep/a.c": '#include "compiler/a.h"\n#include "compiler/graph/a.h"',
        "src/io/a.c": '#include <sys/stat.h>\n#include "base/a.h"\n#include "ir/a.h"',
        "src/io/remote/b.c": '#include "io/a.h"\n#include "../../data/a.h"',
        "src/other/a.c": "",
        "src/pjrt/a.c": '#include "data/a.h"\n#include "python/a.h"',
        "src/runtime/device/a.c": '#include "runtime/host/a.h"\n#include "runtime/exec/a.h"',
        "src/runtime/loose.c": "",
    }
    assert list(load("scripts/check_layers.py").c_violations(write_tree(tmp_path, sources))) == [
        "include/stoker/a.h:1: may not include base/a.h",
        "src/compiler/lower/deep/a.c:2: may not include compiler/graph/a.h",
        "src/io/a.c:3: may not include ir/a.h",
        "src/io/remote/b.c:2: may not include ../../data/a.h",
        "src/other/a.c: other is not one of the layers",
        "src/pjrt/a.c:2: may not include python/a.h",
        "src/runtime/device/a.c:2: may not include runtime/exec/a.h",
        "src/runtime/loose.c: runtime/. is not one of the layers",
    ]


def test_layer_check_names_upward_imports_circles_and_private_modules(tmp_path):
    sources = {
        "_keras/hook.py": "import keras.src.backend",
        "_keras/private.py": "import keras.src.backend",
        "data/a.py": "def f():\n    from stoker._keras import hook\n    import stoker.data.b",
        "data/b.py": "importlib.import_module('stoker.data.a')",
        "other.py": "",
    }
    write_tree(tmp_path / "python/stoker", sources)
    assert list(load("scripts/check_layers.py").python_violations(tmp_path)) == [
        "python/stoker/_keras/hook.py: only _keras/private.py may name keras.src",
        "python/stoker/data/a.py:2: may not import stoker._keras.hook",
        "python/stoker/other.py: other is not one of the layers",
        "these import each other in a circle: stoker.data.a, stoker.data.b",
    ]


@pytest.fixture
def install_packages(tmp_path):
    """Runs the installer on a made-up list, with a stand-in for apt that provides `available`."""
    shutil.copy(ROOT / "scripts/install-system-packages", tmp_path)
    (tmp_path / "system-packages.txt").write_text(
        "# package group need probe\n"
        "shell build required command:sh\n"
        f"needed test required file:{tmp_path}/needed\n"
        "extra test optional header:stoker-absent.h\n"
        "unrelated demo required command:stoker-absent\n"
    )

    def run(available):
        (tmp_path / "apt.sh").write_text(
            f'apt_install() {{ [ "$*" = "{available}" ] && touch "{tmp_path}/$1"; }}'
        )
        command = [tmp_path / "install-system-packages", "build", "test"]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_set_up_names_exactly_what_it_cannot_install(install_packages):
    finished = install_packages(available="")
    assert finished.returncode == 1
    assert "sudo apt-get install needed\n" in finished.stderr
    assert "shell" not in finished.stderr
    assert "unrelated" not in finished.stderr


def test_set_up_goes_on_without_an_optional_package(install_packages):
    finished = install_packages(available="needed")
    assert finished.returncode == 0
    assert "the header stoker-absent.h (extra)" in finished.stderr


@pytest.fixture
def demo_data(tmp_path):
    data = load("examples/fashion_mnist_data.py")
    data.INSTALLED, data.CACHE, data.URL = tmp_path / "no", tmp_path / "cache", tmp_path.as_uri()
    data.SHA256 = {"labels": hashlib.sha256(b"right").hexdigest()}
    return data


def test_download_is_kept_and_replaces_a_damaged_copy(demo_data, tmp_path):
    served = tmp_path / "labels.gz"
    served.write_bytes(gzip.compress(b"right"))
    demo_data.CACHE.mkdir()
    (demo_data.CACHE / "labels.gz").write_bytes(served.read_bytes()[:15])
    assert demo_data.read("labels") == b"right"
    served.unlink()
    assert demo_data.read("labels") == b"right"


@pytest.mark.parametrize(
    "served", [gzip.compress(b"wrong", mtime=0), b"<html>"], ids=["gz", "html"]
)
def test_wrong_download_is_refused(demo_data, tmp_path, served):
    (tmp_path / "labels.gz").write_bytes(served)
    with pytest.raises(SystemExit, match=r"labels\.gz: the download does not match its checksum"):
        demo_data.read("labels")
    assert not demo_data.CACHE.exists()


def test_failed_download_says_where_to_put_the_file(demo_data):
    with pytest.raises(SystemExit, match=r"labels\.gz: .*Put the file in .*cache"):
        demo_data.read("labels")


def test_bench_alternates_and_compares_medians(tmp_path):
    bench = load("bench/compare.py")
    bench.WORKLOADS = tmp_path
    (tmp_path / "work.py").write_text(
        "import json, os, pathlib\n"
        "log = pathlib.Path(__file__).with_name('log')\n"
        "log.open('a').write(os.environ['WHO'])\n"
        "print(json.dumps({'step_s': [2, 6, 5, 1, 9, 7][len(log.read_text()) - 1] / 1000}))\n"
    )
    contenders = [bench.Contender(name, ["work.py"], {"WHO": name}) for name in "AB"]
    results = bench.measure(bench.Section(contenders, [bench.STEP]), [], 3, tmp_path)
    assert (tmp_path / "log").read_text() == "ABBAAB"
    assert bench.table(bench.STEP, ["row"], results).split()[-4:] == ["row", "2", "6", "3.00x"]
