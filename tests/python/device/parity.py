"""Runs a function on the stoker device and on XLA:CPU, and compares the results."""

import contextlib
import functools

import jax
import numpy as np
from jaxlib import xla_client


def stoker_device():
    return jax.devices("stoker")[0]


def run_on_stoker(function, *args, tiles=None, reference=False, kernels=None):
    given = {"stoker_reference": reference, "stoker_tiles": tiles, "stoker_kernels": kernels}
    options = {name: value for name, value in given.items() if value}
    with jax.default_device(stoker_device()):
        results = jax.jit(function, compiler_options=options)(
            *jax.device_put(args, stoker_device())
        )
    assert {result.device for result in jax.tree.leaves(results)} == {stoker_device()}
    return results


@functools.cache
def kernel_names(extensions=()):
    """The instruction sets that this CPU can run."""
    names = []
    for name in ("avx512", "avx2", "neon", "portable", *extensions):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            run_on_stoker(jax.lax.neg, 1.0, kernels=name)
            names.append(name)
    return names


# The oracle's programs run once, so compiling them is their whole cost. These cut it to a third.
QUICK_TO_COMPILE = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
}
if jax.__version_info__ < (0, 11):
    QUICK_TO_COMPILE["xla_cpu_use_fusion_emitters"] = False


def run_on_cpu(function, *args):
    jitted = jax.jit(function, compiler_options=QUICK_TO_COMPILE)
    return jitted(*jax.device_put(args, jax.devices("cpu")[0]))


def run_text(text, device, *args):
    options = xla_client.CompileOptions()
    executable = device.client.compile_and_load(text, xla_client.DeviceList((device,)), options)
    return executable.execute([jax.device_put(arg, device) for arg in args])


def assert_trees_close(got, expected, rtol=1e-5, atol=1e-5):
    """Floats agree within the tolerances, and everything else exactly."""
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    leaves = zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected), strict=True)
    for (path, ours), theirs in leaves:
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        label = f"result{jax.tree_util.keystr(path)}"
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), label
        if jax.dtypes.issubdtype(ours.dtype, np.inexact):
            wide = complex if np.iscomplexobj(ours) else float
            np.testing.assert_allclose(
                ours.astype(wide), theirs.astype(wide), rtol, atol, err_msg=label
            )
        else:
            np.testing.assert_array_equal(ours, theirs, label)


def assert_matches_cpu(function, *args, tiles=None, reference=False, rtol=1e-5, atol=1e-5):
    got = run_on_stoker(function, *args, tiles=tiles, reference=reference)
    assert_trees_close(got, run_on_cpu(function, *args), rtol, atol)
