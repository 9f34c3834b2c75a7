import json
import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir.dialects import stablehlo

import stoker

STOKER = Path(__file__).parents[3] / "build/dev/bin/stoker"
X = np.ones((100, 100), np.float32)


def explain(*words, code=0, flags=""):
    done = subprocess.run(
        [STOKER, "explain", *map(str, words)],
        capture_output=True,
        timeout=60,
        env={**os.environ, "STOKER_FLAGS": flags},
    )
    assert done.returncode == code, done.stderr
    return (done.stdout or done.stderr).decode()


def layer(x):
    return jnp.tanh(x @ x).T[3:]


def export(fn, path):
    path.write_bytes(jax.export.export(jax.jit(fn), platforms=["cpu"])(X).mlir_module_serialized)
    return path


@pytest.fixture
def artifact(tmp_path):
    return export(layer, tmp_path / "layer.mlirbc")


@pytest.mark.parametrize("target", ["cpu", "ipu1", "ipu2", "tpu"])
def test_the_command_agrees_with_python(artifact, target):
    found = json.loads(explain(artifact, "--target", target, "--json"))
    wanted = stoker.explain(layer, X, target=target)
    assert found["memory"] == wanted["memory"]
    assert [row["ops"] for row in found["fusions"]] == [row["ops"] for row in wanted["fusions"]]
    for text in explain(artifact, "--target", target), str(wanted):
        assert "estimated cycles" in text
        assert f"{__file__}:{layer.__code__.co_firstlineno + 1}:" in text


@pytest.mark.parametrize("kernels", [{}, {"stoker_kernels": "portable"}])
def test_a_saved_executable_brings_its_options_and_matches_the_device(tmp_path, kernels):
    options = {"stoker_serialization_output_folder": str(tmp_path), "stoker_tiles": 3}
    x = jax.device_put(X, jax.devices("stoker")[0])
    compiled = jax.jit(layer).lower(x).compile(options | kernels)
    (saved,) = tmp_path.glob("*.stoker")
    report = json.loads(explain(saved, "--json"))
    assert (report["program"]["target"], report["program"]["tiles"]) == ("cpu", 3)
    assert report["memory"]["workspace_bytes"] == compiled.memory_analysis().temp_size_in_bytes
    saved.write_bytes(saved.read_bytes()[:-9])
    assert "cut short" in explain(saved, code=1)


def test_flags_choose_and_shape_the_chip(artifact):
    words = artifact, "--json", "--sweep-io-tiles", "--flags", "--ipu_model.tiles_per_ipu=8"
    report = json.loads(explain(*words, flags="--use_ipu_model --ipu_model.version=ipu1"))
    assert (report["program"]["target"], report["memory"]["compute_tiles"]) == ("ipu1", 8)
    assert [row["io_tiles"] for row in report["io_tile_sweep"]] == [0, 1, 2, 4]


def test_stablehlos_own_batch_norm_counts_as_fused(tmp_path):
    x, c = "tensor<64x8x8x16xf32>", "tensor<16xf32>"
    module = f"""
    func.func @main(%x: {x}, %c: {c}) -> {x} {{
      %y:3 = "stablehlo.batch_norm_training"(%x, %c, %c)
        {{epsilon = 0.001 : f32, feature_index = 3 : i64}} : ({x}, {c}, {c}) -> ({x}, {c}, {c})
      return %y#0 : {x}
    }}"""
    path = tmp_path / "norm"
    path.write_bytes(stablehlo.serialize_portable_artifact_str(module, "1.0.0"))
    report = json.loads(explain(path, "--target", "tpu", "--json"))
    assert any("reduce" in row["ops"] for row in report["fusions"])
    assert "unfused_batch_norm" not in {each["pattern"] for each in report["advice"]}


def test_bad_input_is_named(artifact, tmp_path):
    assert "must be cpu, ipu1, ipu2 or tpu" in explain(artifact, "--target", "gpu", code=2)
    assert "one program" in explain(artifact, artifact, code=2)
    assert "missing" in explain(tmp_path / "missing", code=1)
    whole = artifact.read_bytes()
    for contents in b"", b"module {}", whole[: len(whole) // 2]:
        artifact.write_bytes(contents)
        assert str(artifact) in explain(artifact, code=1)
    with pytest.raises(stoker.errors.InvalidArgumentError, match="not 'gpu'"):
        stoker.explain(layer, X, target="gpu")


def test_names_stay_text(tmp_path):
    name = '/a"b\\c\x1b[2J\né.py'
    path = export(eval(compile("lambda x: x @ x", name, "eval")), tmp_path / "odd")
    assert json.loads(explain(path, "--json"))["fusions"][-1]["source"].startswith(name)
    assert "\x1b" not in explain(path)
    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xff\xfe"))
    assert json.loads(explain(path, "--json"))["fusions"][-1]["source"].startswith(name[:-4])


@pytest.mark.parametrize("target", ["cpu", "ipu1", "tpu"])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x,
        lambda x: (),
        lambda x: x[:0] @ x,
        lambda x: lax.while_loop(lambda x: x[0, 0] < 9, lambda x: x.T + 1, x),
        lambda x: lax.scan(lambda c, row: (c[::-1], jnp.sort(row)), x[0], x),
        lambda x: lax.switch(x[0, 0].astype(int), [jnp.exp, lambda x: x, jnp.zeros_like], x),
        lambda x: lax.optimization_barrier(x.at[x.argmax(0)].add(1)).cumsum(),
        lambda x: jax.debug.print("{}", jnp.linalg.qr(x)[0].sum()),
    ],
)
def test_unusual_programs_have_a_report(fn, target):
    report = stoker.explain(fn, X, target=target)
    assert report["program"]["target"] == target
    assert all(figure >= 0 for figure in report["memory"].values())
