"""Runs TensorFlow's own tests of datasets, parsing, strings and images, through a shim.

Usage: tensorflow_tests.py CHECKOUT [PATTERN], with a checkout of TensorFlow 2.6. A test counts if
it passes on the installed TensorFlow through the same shim; which do is kept in build/. It fails
if Stoker passes under 92% of those.
"""

import collections
import importlib
import inspect
import json
import logging
import multiprocessing
import os
import re
import signal
import sys
import traceback
import warnings
from pathlib import Path

import tensorflow_shim

GROUPS = {
    "Datasets": r"data/kernel_tests/\w+_test",
    "Parsing and strings": r"kernel_tests/(pars\w+|decode_(csv|raw)_op|base64_ops|as_string_op"
    r"|(string|regex|unicode)_\w+|substr_op|reduce_join_op)_test",
    "Images": r"ops/image_ops_test",
}
PRIVATE = r"(attribute|option) '_(inputs|functions|as_serialized_graph|to_proto|options_tensor\w*)'"
SECONDS = 10  # for one case


def _too_slow(*args):
    raise tensorflow_shim.Missing("it took too long")


def run_test(kind, name):
    """What went wrong, or None."""
    cases = getattr(getattr(kind, name), "cases", getattr(kind, "cases", [((), {})]))
    for args, options in cases:
        test = kind(name)
        signal.alarm(SECONDS)
        try:
            test.setUp()
            getattr(test, name)(*args, **options)
            test.tearDown()
        except BaseException as error:
            lines = [x for x in traceback.extract_tb(error.__traceback__) if "_test." in x.filename]
            where = f"line {lines[-1].lineno}" if lines else ""
            return f"{where}: {type(error).__name__}: {' '.join(str(error).split()):.200}"
        finally:
            signal.alarm(0)
            test.doCleanups()
    return None if cases else "it is for graphs alone"


def run_file(tf, root, file, wanted, pipe):
    signal.signal(signal.SIGALRM, _too_slow)
    warnings.simplefilter("ignore")
    logging.disable()
    os.chdir(root.parents[1])
    try:
        module = tensorflow_shim.Shim(tf, root).load(root / f"{file}.py")
    except (Exception, tensorflow_shim.Missing) as error:
        print(f"{file} does not load on {tf.__name__}: {error!r:.200}", flush=True)
        return
    for title, kind in list(vars(module).items()):
        if inspect.isclass(kind) and issubclass(kind, tensorflow_shim.TestCase):
            for name in dir(kind):
                key = f"{file}:{title}.{name}"
                if re.match(r"test(?!_session$)", name) and (wanted is None or key in wanted):
                    pipe.send((key, run_test(kind, name)))


def outcomes(library, root, files, wanted=None):
    """Each file has a process of its own, so that a crash costs only the rest of that file."""
    tf, found, context = importlib.import_module(library), {}, multiprocessing.get_context("fork")
    for file in files:
        mine, its = context.Pipe(False)
        child = context.Process(target=run_file, args=(tf, root, file, wanted, its))
        child.start()
        its.close()
        try:
            while mine.poll(4 * SECONDS):
                found.update([mine.recv()])
        except EOFError:
            pass
        child.kill()
        child.join()
    return found


def counted_tests(root):
    kept = Path(__file__).parents[4] / "build/tensorflow-tests.json"
    if not kept.exists():
        names = sorted(str(x.relative_to(root).with_suffix("")) for x in root.rglob("*_test.py"))
        files = [name for name in names if re.fullmatch("|".join(GROUPS.values()), name)]
        found = outcomes("tensorflow", root, files)
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(found, indent=0))
    return [key for key, failure in json.loads(kept.read_text()).items() if failure is None]


def main(checkout, pattern=""):
    root = Path(checkout).resolve() / "tensorflow/python"
    tests = [key for key in counted_tests(root) if re.search(pattern, key)]
    found = outcomes("stoker.tf", root, sorted({key.split(":")[0] for key in tests}), set(tests))
    passed, counted = collections.Counter(), collections.Counter()
    private = [key for key in tests if re.search(PRIVATE, found.get(key) or "")]
    print(f"{len(private)} tests read TensorFlow's private attributes, and are not counted")
    tests = [key for key in tests if key not in private]
    for key in tests:
        failure = found.get(key, "it did not run")
        group = next(name for name, files in GROUPS.items() if re.match(files, key))
        counted[group] += 1
        passed[group] += failure is None
        if failure:
            print(f"FAILS {key.rpartition('/')[2]} {failure}")
    for group, count in counted.items():
        print(f"{group}: {passed[group]} of {count}")
    print(f"{passed.total()} of {len(tests)} pass")
    return not tests or passed.total() < 0.92 * len(tests)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
