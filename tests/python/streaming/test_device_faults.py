"""What hosts do to the device: crowds of threads, forks, and exits in the middle of a run."""

import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

import stoker
from stoker.data import Dataset


def test_64_threads_compile_and_run_at_once():
    strategy, gate = stoker.Strategy(), threading.Barrier(64)
    infeed, outfeed = stoker.InfeedQueue(Dataset.range(64 * 20)), stoker.OutfeedQueue()

    def body(total, n):
        outfeed.enqueue(n)
        return total + jnp.ones((32, 32)) @ jnp.ones((32, 32))

    loop = jax.jit(lambda total: stoker.loops.repeat(20, body, [total], infeed))

    def work(number):
        gate.wait()
        start = strategy.run(lambda x: jnp.full((32, 32), x * (number % 8)), [1.0])
        return np.unique(strategy.run(loop, [start])).tolist()

    with ThreadPoolExecutor(64) as threads:
        assert list(threads.map(work, range(64))) == [[640 + n % 8] for n in range(64)]
    assert sorted(outfeed.dequeue()) == list(range(64 * 20))


def test_a_fork_and_an_exit_while_a_program_waits_for_its_infeed(tmp_path):
    """The child only runs what is compiled, since jaxlib hands each compilation to a thread."""
    script = """
        import os, signal, threading, time, numpy as np, stoker
        strategy = stoker.Strategy()
        numbers, ones = stoker.data.Dataset.range(9), np.ones((256, 256), "f")
        square = lambda x: (x @ x).min()
        assert strategy.run(square, [ones]) == 256
        stalled = numbers.take(1).concatenate(numbers.repeat().filter(lambda n: n < 0))
        infeed, outfeed = stoker.InfeedQueue(stalled), stoker.OutfeedQueue()
        relay = lambda: stoker.loops.repeat(9, outfeed.enqueue, [], infeed)
        threading.Thread(target=strategy.run, args=[relay], daemon=True).start()
        while not outfeed.enqueued or not len(outfeed.dequeue()):
            time.sleep(0.01)
        if not os.fork():
            signal.alarm(60)
            for call in (infeed.get_state, lambda: outfeed.dequeue(wait_for_completion=True)):
                try:
                    call()
                except stoker.errors.FailedPreconditionError as error:
                    print("fork" in error.message)
            infeed.close()
            print(strategy.run(square, [2 * ones]), flush=True)
            os._exit(0)
        print(os.wait()[1], outfeed.dequeue())
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "True\nTrue\n1024.0\n0 []\n"), done.stderr
