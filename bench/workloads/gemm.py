"""Single float32 matrix products. Usage: gemm.py Stoker|OpenBLAS|oneDNN SHAPE ...

A shape is ROWSxDEPTHxCOLS; a t after the rows or the columns stores that operand transposed. Prints
one JSON line a shape. Each time is the median of many calls from Python, less the time of the same
call on a 2x2x2 product, so that the libraries are compared and not their bindings. The two are
timed by turns, since the machine's speed drifts by more than a small product takes.
"""

import ctypes
import json
import statistics
import sys
import time

import numpy as np


def aligned(rows, cols):
    spare = np.empty(rows * cols + 16, "f")
    start = -spare.ctypes.data % 64 // 4
    matrix = spare[start : start + rows * cols].reshape(rows, cols)
    matrix[:] = np.random.default_rng(0).standard_normal((rows, cols))
    return matrix


def stoker(a, b, turn_a, turn_b, _out):
    import jax

    numbers = (((0 if turn_a else 1,), (1 if turn_b else 0,)), ((), ()))
    multiply = jax.jit(lambda a, b: jax.lax.dot_general(a, b, numbers))
    a, b = jax.device_put((a, b))
    return lambda: multiply(a, b)


def openblas(a, b, turn_a, turn_b, out):
    a, b = a.T if turn_a else a, b.T if turn_b else b
    return lambda: np.matmul(a, b, out=out)


def onednn(a, b, turn_a, turn_b, out):
    sgemm = ctypes.CDLL("libdnnl.so.2").dnnl_sgemm
    size, real = ctypes.c_int64, ctypes.c_float

    def matrix(x):
        return ctypes.c_void_p(x.ctypes.data), size(x.shape[1])

    turns = [ctypes.c_char(b"T" if turn else b"N") for turn in (turn_a, turn_b)]
    sizes = map(size, (*out.shape, a.shape[0 if turn_a else 1]))
    arguments = (*turns, *sizes, real(1), *matrix(a), *matrix(b), real(0), *matrix(out))
    return lambda: (sgemm(*arguments), out, a, b)[1]  # which keeps the operands alive


def checked_call(library, shape):
    words = shape.split("x")
    rows, depth, cols = (int(word.removesuffix("t")) for word in words)
    turn_a, turn_b = words[0].endswith("t"), words[2].endswith("t")
    a = aligned(depth, rows) if turn_a else aligned(rows, depth)
    b = aligned(cols, depth) if turn_b else aligned(depth, cols)
    call = library(a, b, turn_a, turn_b, aligned(rows, cols))
    corner = (a.T if turn_a else a)[-1].astype(float) * (b.T if turn_b else b)[:, -1]
    np.testing.assert_allclose(np.asarray(call())[-1, -1], corner.sum(), atol=1e-2)
    return call, 2 * rows * depth * cols


def times_for(seconds, call):
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        call()
        times.append(time.perf_counter() - start)
    return times


if __name__ == "__main__":
    library = {"Stoker": stoker, "OpenBLAS": openblas, "oneDNN": onednn}[sys.argv[1]]
    trivial, _ = checked_call(library, "2x2x2")
    for shape in sys.argv[2:]:
        call, flops = checked_call(library, shape)
        times, overheads = [], []
        for _ in range(12):
            times += times_for(0.02, call)
            overheads += times_for(0.0002, trivial)
        elapsed = statistics.median(times) - statistics.median(overheads)
        print(json.dumps({"shape": shape, "gflops": flops / elapsed / 1e9}), flush=True)
