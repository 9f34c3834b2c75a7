"""Each way to install Stoker, outside the checkout. `make test-install` builds the wheel first."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VERSION = PROJECT["version"]
WRITE_RECORDS = "import stoker.io; stoker.io.write_examples('records', {'x': [1.0, 2.0, 6.0]})"


def run(*command, cwd, code=0, **variables):
    """With nothing of the checkout in the environment, not even its tools."""
    hidden = ("PYTHONPATH", "JAX_PLATFORMS", "LD_LIBRARY_PATH", "MAKEFLAGS")
    kept = {name: value for name, value in os.environ.items() if name not in hidden}
    path = [each for each in os.get_exec_path() if not each.startswith(str(ROOT))]
    env = kept | {"PATH": os.pathsep.join(path)} | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A new virtual environment, with these requirements installed."""

    def __init__(self, folder, *requirements):
        self.folder = folder
        run(sys.executable, "-m", "venv", "venv", cwd=folder)
        self.run("pip", "install", "--no-compile", *requirements)

    def run(self, program, *words):
        return run(self.folder / "venv/bin" / program, *words, cwd=self.folder)


@pytest.fixture(scope="module")
def wheel():
    return max(ROOT.glob(f"dist/stoker-{VERSION}-*.whl"), key=os.path.getmtime)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, wheel):
    folder = tmp_path_factory.mktemp("wheel")
    yield Environment(folder, f"{wheel}[keras]")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """This is the last commit, without the changes since."""
    folder = tmp_path_factory.mktemp("git")
    yield Environment(folder, f"git+{ROOT.as_uri()}", *PROJECT["optional-dependencies"]["keras"])
    shutil.rmtree(folder)


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_demo_trains_on_the_device_without_tensorflow(installed):
    assert "tensorflow" not in installed.run("pip", "list").lower()
    for example in ROOT.glob("examples/fashion_mnist*.py"):
        shutil.copy(example, installed.folder)
    script = """if True:
        import runpy, sys, stoker
        assert stoker.__file__.startswith(sys.prefix)
        model = runpy.run_path("fashion_mnist.py")["model"]
        assert model.weights[0].value.device.platform == "stoker"
    """
    last_line = installed.run("python", "-c", script).splitlines()[-1]
    print(last_line)
    assert float(re.match(r"test accuracy ([\d.]+)", last_line)[1]) > 0.85


def test_the_command_and_the_headers_come_with_the_package(installed):
    installed.run("python", "-c", WRITE_RECORDS)
    assert VERSION in installed.run("stoker", "version")
    assert '"x"' in installed.run("stoker", "head", "--json", "records")
    script = "from stoker.custom_ops import include_dir; print(include_dir())"
    headers = installed.run("python", "-c", script).strip()
    run("cc", "-shared", "-I", headers, ROOT / "examples/custom_op.c", cwd=installed.folder)


def test_the_wheel_loads_only_the_c_library_and_zlib_from_the_system(from_wheel):
    binaries = [
        path
        for path in from_wheel.folder.glob("venv/lib/*/site-packages/stoker*/**/*")
        if path.is_file() and path.read_bytes().startswith(b"\x7fELF")
    ]
    assert {"_core.abi3.so", "stoker"} <= {path.name for path in binaries}
    found = re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", *binaries, cwd=from_wheel.folder))
    outside = {name for name, path in found if not path.startswith(str(from_wheel.folder))}
    assert outside <= {"libc", "libm", "libdl", "libpthread", "librt", "libz"}


def test_the_wheel_has_the_licence_of_each_library_in_it(wheel):
    names = "\n".join(zipfile.ZipFile(wheel).namelist())
    libraries = set(re.findall(r"stoker\.libs/(lib[a-z]+)", names))
    assert libraries == {
        "libcjson",
        "libgif",
        "libisal",
        "libjpeg",
        "libpcre",
        "libpng",
        "libwebp",
        "libwebpdemux",
    }
    assert set(re.findall(r"licenses/(lib[a-z]+)[\d-]*\.txt", names)) == libraries
    assert "manylinux" in wheel.name


def test_the_wheel_decodes_images_and_factorises(from_wheel):
    script = """if True:
        import jax, numpy as np, stoker.tf as tf
        grey = np.full((8, 8, 3), 100, np.uint8)
        for encode in (tf.io.encode_png, tf.io.encode_jpeg):
            assert (tf.io.decode_image(encode(grey)) == grey).all()
        matrix = jax.device_put(np.diag(np.float32([3, 2])), jax.devices("stoker")[0])
        assert jax.numpy.linalg.eigvalsh(matrix).tolist() == [2, 3]
        assert "/liblapack.so" not in open("/proc/self/maps").read()
    """
    from_wheel.run("python", "-c", script)


def test_a_type_checker_sees_the_types(from_wheel):
    (from_wheel.folder / "typed.py").write_text(
        "import stoker\n"
        "import stoker.tf as tf\n"
        "reveal_type(iter(tf.data.Dataset.range(3)).get_state())\n"
        "reveal_type(stoker.data.Dataset.range(3).cardinality())\n"
        "stoker.InfeedQueue(3)\n"
    )
    mypy = [sys.executable, "-I", "-m", "mypy", "--python-executable", "venv/bin/python"]
    lines = run(*mypy, "typed.py", cwd=from_wheel.folder, code=1).splitlines()
    assert re.search(r'Revealed type is "(builtins.)?bytes"', lines[0])
    assert re.search(r'Revealed type is "(builtins.)?int"', lines[1])
    assert re.search(r'typed.py:5: error: .* expected "Dataset"', lines[2])


def test_a_c_program_builds_through_pkg_config(from_wheel, tmp_path):
    tools, build = Path(sys.executable).parent, ROOT / "build/install"
    generator = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={tools / 'ninja'}"]
    run(tools / "cmake", "-S", ROOT, "-B", build, *generator, cwd=tmp_path)
    run(tools / "cmake", "--build", build, cwd=tmp_path)
    run(tools / "cmake", "--install", build, "--prefix", tmp_path / "first", cwd=tmp_path)
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    [package] = prefix.rglob("stoker.pc")

    def pkg_config(*words):
        text = run("pkg-config", *words, "stoker", cwd=tmp_path, PKG_CONFIG_PATH=package.parent)
        return shlex.split(text)

    assert pkg_config("--modversion") == [VERSION]
    strict = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", *pkg_config("--cflags")]
    headers = sorted(path.name for path in ROOT.glob("include/stoker/*"))
    for header in headers:
        (tmp_path / "alone.c").write_text(f"#include <stoker/{header}>\n")
        run("cc", *strict, "-c", "alone.c", cwd=tmp_path)
    run("cc", *strict, ROOT / "examples/mean_feature.c", *pkg_config("--libs"), cwd=tmp_path)
    from_wheel.run("python", "-c", WRITE_RECORDS)
    records, [libraries] = from_wheel.folder / "records", pkg_config("--variable=libdir")
    printed = run("./a.out", "x", records, cwd=tmp_path, LD_LIBRARY_PATH=libraries)
    assert printed == "3 records, mean 3\n"
    run(prefix / "bin/stoker", "verify", records, cwd=tmp_path)
