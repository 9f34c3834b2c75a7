"""The manual's examples run and give what it says, and its links lead somewhere.

A page's function makes what its examples take for granted, and checks what they leave behind.
"""

import re
import subprocess
import sys
import types
from pathlib import Path

import doc_examples
import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
import pytest
from doc_examples import FENCED, ROOT

import stoker
import stoker.tf as tf
from stoker.data import Dataset

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_TEXT = [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "bench/README.md"]

LABELS = np.arange(32) % 2
FEATURES = np.eye(128, dtype="f")[LABELS]
PIXELS = np.broadcast_to(LABELS[:, None, None, None], (32, 28, 28, 1)).astype("B")
WEIGHTS = np.zeros((128, 2), "f")

pytestmark = pytest.mark.filterwarnings("ignore:.*they will share cores")
_checks = {}


def checks(*pages):
    return lambda function: _checks.update(dict.fromkeys(pages, function))


def batches():
    return Dataset.from_tensor_slices((FEATURES, LABELS)).batch(8, drop_remainder=True)


def loss_of(weights, x, labels):
    return optax.softmax_cross_entropy_with_integer_labels(x @ weights, labels).mean()


def has_learnt(weights):
    return loss_of(np.asarray(weights), FEATURES, LABELS) < loss_of(WEIGHTS, FEATURES, LABELS)


def small_model(*layers):
    model = keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def write_features():
    Path("data").mkdir()
    stoker.io.write_examples("data/train", {"x": FEATURES, "y": LABELS}, shards=2)


def write_images():
    stoker.io.write_examples("train", {"image": stoker.io.Raw(PIXELS), "label": LABELS}, shards=2)


def platform_of(model):
    return model.weights[0].value.device.platform


@checks("README")
def _(run):
    write_features()
    with jax.default_device(jax.devices("stoker")[0]):
        model = run().model
    losses = model.history.history["loss"]
    assert (platform_of(model), losses[-1] < losses[0]) == ("stoker", True)


@checks("tutorial")
def _(run):
    after = run()
    assert (platform_of(after.model), after.accuracy > 0.9) == ("stoker", True)
    assert len(list(Path("profiles").glob("*.html"))) == 1


@checks("from-tf-data")
def _(run):
    write_features()
    ((x, labels),) = run().dataset
    np.testing.assert_array_equal(x.argmax(1), labels)


@checks("input")
def _(run):
    write_images()
    iterator = iter(batches())
    next(iterator)
    after = run(model=small_model(), iterator=iterator, build_dataset=batches)
    assert (after.model.optimizer.iterations, len(list(after.iterator))) == (3, 3)


@checks("map-functions")
def _(run):
    jpeg = tf.image.encode_jpeg(np.full((9, 9, 3), 255, "B"))
    after = run(paths=stoker.io.write_examples("photo", {"image": [jpeg], "label": [3]}))
    np.testing.assert_allclose(after.images.get_single_element(), np.ones((224, 224, 3)), 0.02)


@checks("storage")
def _(run):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "tests/python/storage")
        from faulty_store import FaultyStore

        with FaultyStore() as store:
            patch.setenv("STORAGE_EMULATOR_HOST", store.url)
            (path,) = stoker.io.write_examples("remote", {"label": LABELS})
            store.objects["bucket/train-0"] = Path(path).read_bytes()
            assert len(list(run(pixels=PIXELS, labels=LABELS).records)) == 32
    assert len(list(tf.data.TFRecordDataset(Dataset.list_files("train-*-of-00004")))) == 32


@checks("pytorch")
def _(run):
    def parse(records):
        return tf.strings.length(records), tf.strings.length(records)

    write_images()
    assert len(run(torch=pytest.importorskip("torch"), dataset=batches(), parse=parse).labels) == 32


@checks("command")
def _(run):
    write_images()
    run()


@checks("keras")
def _(run):
    model = run(dataset=batches()).model
    assert (platform_of(model), model.optimizer.iterations) == ("stoker", 40)


@checks("device")
def _(run):
    after, one = run(step=jnp.log), jax.device_put(1.0, jax.devices("stoker")[0])
    assert after.step(one) == after.checked_log(one) == 0


@checks("from-ipu")
def _(run):
    pytest.importorskip("tensorflow")
    dataset = stoker.data.Dataset.from_tensors((np.ones((2, 3), "f"), np.ones((2, 1), "f")))
    assert run(dataset=dataset.repeat(8)).model.optimizer.iterations == 4


@checks("loops-and-queues", "replicas")
def _(run):
    assert has_learnt(run(dataset=batches(), weights=WEIGHTS, loss_of=loss_of).weights)


@checks("saved-steps")
def _(run):
    def step(weights, element):
        return weights - jax.grad(loss_of)(weights, *element), None

    assert has_learnt(run(step=step, state=WEIGHTS, dataset=batches()).state)


@checks("pipelining")
def _(run):
    weights = {"hidden": np.eye(128, dtype="f"), "out": WEIGHTS}
    sequential = small_model(keras.Input((128,)), keras.layers.Dense(4), keras.layers.ReLU())
    after = run(dataset=batches(), weights=weights, sequential=sequential)
    assert has_learnt(after.weights["out"])
    assert after.model.optimizer.iterations == 4


@checks("tensorflow")
def _(run):
    pytest.importorskip("tensorflow")
    batch = PIXELS.reshape(32, -1).astype("f"), LABELS
    loss = run(dataset=stoker.data.Dataset.from_tensors(batch)).loss
    assert float(loss) == pytest.approx(np.log(10) / 2, 1e-4)  # half the images are blank


@checks("operations-and-layers")
def _(run):
    def model(params, rows, labels):
        return (rows + params["bias"]).sum()

    given = {"params": {"bias": 0.0}, "ids": np.array([7]), "labels": None}
    run(vocabulary=9, model=model, strategy=stoker.Strategy(), **given).words.flush()
    np.testing.assert_allclose(np.load("words.npy")[:, 0], -0.1 * np.eye(9)[7])


@checks("custom-ops")
def _(run):
    x = np.float32([1, 2])
    assert run(c_file="twice.c", x=x, dataset=Dataset.from_tensors(x)).y.tolist() == [3, 5]


@checks("configuration")
def _(run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_FLAGS", "--device_lock_path=.")
        run()
    assert stoker.devices()[0].io_tiles == 1


@checks("profiling")
def _(run):
    with stoker.Strategy().scope():
        run(model=small_model(), dataset=batches())
    assert len(list(Path("profiles").glob("*.html"))) == 1


@checks("explain")
def _(run):
    exported = jax.export.export(jax.jit(jnp.tanh))(WEIGHTS)
    Path("model.mlirbc").write_bytes(exported.mlir_module_serialized)
    stoker.save_step("step.stoker", lambda w, _: (w + 1, None), WEIGHTS, batches())
    assert "padded_input" in [advice["pattern"] for advice in run().report["advice"]]


@checks("several-devices")
def _(run):
    """In a process of its own, since it changes JAX's devices and Keras's distribution."""
    command = [sys.executable, doc_examples.__file__, ROOT / "docs/several-devices.md"]
    assert subprocess.check_output(command, text=True, timeout=120) == "28.0\n"


def has_python(page):
    return any(kind == "python" for kind, _ in FENCED.findall(page.read_text()))


@pytest.mark.parametrize(
    "page", [x for x in PAGES if x.stem in _checks or has_python(x)], ids=lambda page: page.stem
)
def test_examples(page, tmp_path, monkeypatch):
    def run(**given):
        names = {"jax": jax, "jnp": jnp, "np": np, "optax": optax, "stoker": stoker, **given}
        doc_examples.run_page(page, names)
        return types.SimpleNamespace(**names)

    monkeypatch.chdir(tmp_path)
    _checks.get(page.stem, lambda run: run())(run)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in ALL_TEXT:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme]
