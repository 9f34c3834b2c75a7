import itertools

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def for_torch(torch):
    import stoker.torch

    return stoker.torch.IterableDataset


def numbers(records):
    spec = {"n": tf.io.FixedLenFeature((), tf.int64)}
    return records.batch(8).map(lambda batch: tf.io.parse_example(batch, spec))


def write(folder, shards):
    tf.io.write_examples(folder / "set", {"n": np.arange(101)}, shards=shards)
    return f"{folder}/set*"


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:os.fork")
@pytest.mark.parametrize(
    ("shards", "split"), [(1, "auto"), (4, "auto"), (17, "auto"), (4, "records")]
)
def test_each_record_goes_to_one_worker_of_one_rank(torch, for_torch, tmp_path, shards, split):
    pattern, ranks = write(tmp_path, shards), []
    for rank, workers in enumerate([0, 3 if shards == 1 else 2]):
        dataset = for_torch(
            pattern, numbers, shuffle_files=True, split=split, rank=rank, world_size=2
        )
        loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers)
        ranks.append(torch.cat([batch["n"] for batch in loader]).tolist())
    assert sorted(itertools.chain(*ranks)) == list(range(101))
    assert split == "auto" or list(map(len, ranks)) == [51, 50]


@pytest.mark.filterwarnings("ignore:os.fork")
def test_persistent_workers_see_the_epoch(torch, for_torch, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    dataset = for_torch(write(tmp_path, 16), shuffle_files=True)
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=1, persistent_workers=True)
    epochs = []
    for epoch in (0, 1, 0):
        dataset.set_epoch(epoch)
        epochs.append(list(loader))
    assert epochs[0] == epochs[2] != epochs[1]
    assert 40 < len(epochs[0]) < 60


def test_prefetching_onto_a_torch_device(torch):
    dataset = tf.data.Dataset.from_tensor_slices((np.arange(6).reshape(3, 2), ["a", "b", "c"]))
    for tensor, _ in dataset.apply(tf.data.prefetch_to_device(torch.device("cpu"))):
        tensor += 1  # must not reach the dataset's constants
    assert next(iter(dataset))[0].tolist() == [0, 1]
    sent = list(dataset.apply(tf.data.prefetch_to_device(torch.device("meta"))))
    assert [(row.device.type, text) for row, text in sent] == [
        ("meta", t) for t in (b"a", b"b", b"c")
    ]


def test_prefetching_onto_a_jax_device_keeps_errors_in_their_place(tmp_path):
    jax = pytest.importorskip("jax")
    device = jax.devices("cpu")[0]
    (path,) = tf.io.write_examples(tmp_path / "set", {"n": np.arange(8)})
    dataset = numbers(tf.data.TFRecordDataset([path, f"{tmp_path}/absent", path]))
    iterator = iter(dataset.apply(tf.data.experimental.prefetch_to_device(device, 3)))
    assert next(iterator)["n"].devices() == {device}
    with pytest.raises(errors.NotFoundError):
        next(iterator)
    assert [batch["n"].tolist() for batch in iterator] == [list(range(8))]
    with pytest.raises(TypeError, match=r"torch\.device"):
        tf.data.prefetch_to_device("/gpu:0")


def test_prefetching_runs_ahead_by_its_depth():
    jax = pytest.importorskip("jax")
    source = iter(np.arange(9))
    next(iter(tf.data.prefetch_to_device(jax.devices("cpu")[0], 3)(source)))
    assert next(source) == 4
