"""stoker.tfds on a folder in TFDS's format. public/pipelines.py compares it with TFDS itself."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import stoker.tf as tf
import stoker.tfds as tfds

LENGTHS = [40, 20, 40]
FEATURES = {
    "image": {"image": {"shape": {"dimensions": ["-1", "-1", "1"]}, "dtype": "uint8"}},
    "label": {"classLabel": {"numClasses": "100"}},
}


def describe(folder, features=FEATURES, **more):
    info = {
        "name": "toy",
        "splits": [{"name": "train", "shardLengths": list(map(str, LENGTHS))}],
        "supervisedKeys": {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "label"}]}},
    }
    (folder / "dataset_info.json").write_text(json.dumps(info | more))
    (folder / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))


def grey_png(label):
    return tf.io.encode_png(np.full((2, 3, 1), label, np.uint8))


def write_shard(folder, index, labels, picture=grey_png):
    files = [bytes(picture(x)) for x in labels]
    with tf.io.TFRecordWriter(str(folder / f"toy-train.tfrecord-{index:05}-of-00003")) as writer:
        for file, label in zip(files, labels, strict=True):
            row = {
                "image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[file])),
                "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
            }
            writer.write(
                tf.train.Example(features=tf.train.Features(feature=row)).SerializeToString()
            )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "toy/1.9.0").mkdir(parents=True)
    (folder := tmp_path / "toy/1.10.0").mkdir()
    describe(folder)
    (folder / "label.labels.txt").write_bytes(b"\xef\xbb\xbfcat\r\ndog\r\n\r\n")
    for index, labels in enumerate([range(40), range(40, 60), range(60, 100)]):
        write_shard(folder, index, labels)
    return folder


def labels(folder, split, **options):
    return [
        int(x["label"]) for x in tfds.builder_from_directory(folder).as_dataset(split, **options)
    ]


def test_load_finds_the_newest_version(folder, tmp_path):
    datasets, info = tfds.load(
        "toy", data_dir=tmp_path, as_supervised=True, with_info=True, batch_size=17
    )
    images, found = next(iter(tfds.as_numpy(datasets)["train"]))
    assert found.tolist() == [*range(16), 40]  # sixteen of each file in turn
    assert images.shape == (17, 2, 3, 1)
    assert (found == images.T).all()
    assert len(datasets["train"]) == 6
    assert info.features["label"].names == ["cat", "dog"]
    assert info.splits["train[:15%]"].num_examples == 15


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train[35:45]", range(35, 45)),
        ("train[-5%:] + train[:1]", [0, *range(95, 100)]),
        ("train[1shard]", range(40, 60)),
        ("all", range(100)),
        (tfds.even_splits("train[10:21]", 3)[1], range(14, 18)),
        (tfds.even_splits("train[10:21]", 3, drop_remainder=True)[2], range(16, 19)),
        (tfds.core.ReadInstruction("train", to=3, unit="%"), range(3)),
    ],
)
def test_splits(folder, split, expected):
    assert sorted(labels(folder, split, shuffle_files=True)) == list(expected)


def test_pipelines_share_the_files(folder):
    config = tfds.ReadConfig(input_context=tf.distribute.InputContext(2, 1))
    assert labels(folder, "train", read_config=config) == list(range(40, 60))


def test_decoders(folder):
    @tfds.decode.make_decoder()
    def brighter(file, feature, amount):
        return feature.decode_example(file) + amount

    def first(decoders):
        return next(
            iter(tfds.builder_from_directory(folder).as_dataset("train", decoders=decoders))
        )

    assert first({"image": tfds.decode.SkipDecoding()})["image"].startswith(b"\x89PNG")
    assert (first({"image": brighter(7)})["image"] == 7).all()
    describe(folder, FEATURES | {"clip": {"pythonClassName": "Video", "video": {}}})
    with pytest.raises(
        tf.errors.UnimplementedError, match=r"'clip', which is Video.*PartialDecoding"
    ):
        first(None)
    assert first(tfds.decode.PartialDecoding({"label"})) == {"label": 0}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "dataset_info.json").unlink(), "not a prepared TFDS folder"),
        (lambda folder: (folder / "features.json").write_text('{"a'), "features.json is cut"),
        (lambda folder: describe(folder, fileFormat="array_record"), "holds array_record files"),
        (lambda folder: next(folder.glob("*00001-of*")).unlink(), "incomplete.*00001-of-00003"),
        (lambda folder: write_shard(folder, 1, [1]), "TFDS folder .* is cut.* 81 elements"),
    ],
)
def test_a_bad_folder_is_named(folder, damage, message):
    damage(folder)
    with pytest.raises(tf.errors.OpError, match=message):
        labels(folder, "train")


@pytest.mark.parametrize(
    "split", ["test", "train[:101%]", "train[5]", "train[1%:9]", "train[9:2]", ""]
)
def test_a_bad_split_is_refused(folder, split):
    with pytest.raises(ValueError, match=r"split|does not fit"):
        labels(folder, split)


def test_the_example_learns_without_tensorflow(tmp_path, run_python):
    rng = np.random.default_rng(0)

    def red_or_green(label):
        pixels = rng.integers(0, 100, (40, 48, 3)) + 150 * np.eye(3, dtype=int)[label]
        return tf.io.encode_jpeg(pixels.astype(np.uint8))

    colour = {"image": {"shape": {"dimensions": ["-1", "-1", "3"]}, "dtype": "uint8"}}
    describe(tmp_path, {"image": colour, "label": {"classLabel": {"numClasses": "2"}}})
    for index, count in enumerate(LENGTHS):
        write_shard(tmp_path, index, [i % 2 for i in range(count)], red_or_green)
    example = Path(__file__).parents[3] / "examples/tfds_resnet.py"
    printed = run_python(f"""
        import os, runpy, sys
        sys.modules["tensorflow"] = None
        os.environ.pop("JAX_PLATFORMS", None)
        sys.argv[1:] = [{str(tmp_path)!r}, "--size=32", "--width=8", "--batch=10", "--epochs=8"]
        model = runpy.run_path({str(example)!r})["model"]
        print(model.weights[0].value.device.platform)
    """)
    assert printed.split()[-1] == "stoker"
    assert float(re.findall(r"val_accuracy: (\S+)", printed)[-1]) >= 0.9
