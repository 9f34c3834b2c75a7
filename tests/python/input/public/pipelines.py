"""Runs well-known public pipelines on TensorFlow and, with only their imports changed, on Stoker.

Usage: pipelines.py FOLDER [PATTERN]. The folder holds `official` (tf-models-official),
`tensorflow_datasets` with what it needs, and checkouts named flax, big_vision, maxtext and
keras-io. Their data is made up. What a pipeline imports for other work is replaced by a mock.
"""

import ast
import builtins
import functools
import io
import re
import string
import sys
import tempfile
import traceback
import types
import warnings
import wave
from pathlib import Path

import keras
import numpy as np
import tensorflow
from PIL import Image
from twins import assert_same, plain

import stoker.tf
import stoker.tfds
from stoker.train import BytesList, Example, Feature, Features, FloatList, Int64List

PUBLIC = Path(sys.argv[1])
sys.path.append(str(PUBLIC))
import tensorflow_datasets  # noqa: E402

rng = np.random.default_rng(0)
scratch = tempfile.TemporaryDirectory()
DATA = Path(scratch.name)
# The modules that are run as they are. Any other of those projects is a mock.
REAL = (
    r"official\.vision\.(ops\.(augment|preprocess_ops|box_ops)|dataloaders\.\w+)|"
    r"official\.(legacy\.[\w.]+|recommendation\.ranking\.data\.\w+)|big_vision\.pp\.\w+|"
    r"maxtext\.input_pipeline\.(packing\.\w+|input_pipeline_utils|tfds_data_processing)"
)
MOCKED = r"official|big_vision|maxtext|tf_keras|clu|ml_collections|grain|"
MOCKED += r"tensorflow_text|tokenizer|vocabulary"


class Mock:
    """Stands for a package, a module or anything in one, but gives the modules that are run."""

    def __init__(self, library, name):
        self._library, self._name = library, name

    def __getattr__(self, part):
        if part.startswith("__"):
            raise AttributeError(part)
        return self._library.load(f"{self._name}.{part}")

    def __mro_entries__(self, bases):
        return ()

    def __call__(self, *args, **kwargs):
        return self

    __or__ = __ror__ = __getitem__ = __call__


class Library:
    """Imports public code with one meaning of `tensorflow` and `tensorflow_datasets`."""

    def __init__(self, tf, tfds):
        self.tf, self.tfds, self.modules = tf, tfds, {}

    def _import(self, name, scope=None, names=None, parts=(), level=0):
        top = name.partition(".")[0]
        if top in ("tensorflow", "tensorflow_datasets"):
            return self.tf if top == "tensorflow" else self.tfds
        if not re.fullmatch(MOCKED, top):
            return builtins.__import__(name, scope, names, parts, level)
        return self.load(name if parts else top)

    def _path(self, name):
        relative = name.replace(".", "/") + ".py"
        found = [PUBLIC / root / relative for root in ("", "big_vision", "maxtext/src")]
        is_real = re.fullmatch(REAL, name) or name.startswith("flax.")
        return next((path for path in found if is_real and path.exists()), None)

    def load(self, name):
        if not (path := self._path(name)):
            return Mock(self, name)
        if name not in self.modules:
            module = self.modules[name] = types.ModuleType(f"public_{id(self)}_{name}")
            sys.modules[module.__name__], module.__file__ = module, str(path)
            module.__builtins__ = vars(builtins) | {"__import__": self._import}
            exec(compile(path.read_text(), path, "exec"), vars(module))
        return self.modules[name]


def feature(value):
    values = [value] if isinstance(value, bytes) else np.ravel(value).tolist()
    if values and isinstance(values[0], bytes):
        return Feature(bytes_list=BytesList(value=values))
    if np.asarray(value).dtype.kind == "f":
        return Feature(float_list=FloatList(value=values))
    return Feature(int64_list=Int64List(value=values))


def write(name, rows):
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    with stoker.tf.io.TFRecordWriter(str(DATA / name)) as writer:
        for row in rows:
            features = Features(feature={key: feature(value) for key, value in row.items()})
            writer.write(Example(features=features).SerializeToString())
    return str(DATA / name)


def picture(kind="JPEG", mode="RGB"):
    file, coarse = io.BytesIO(), Image.fromarray(rng.integers(0, 256, (4, 5, 3), np.uint8))
    coarse.resize((150, 110), Image.BICUBIC).convert(mode).save(file, kind)
    return file.getvalue()


def tokens():
    return rng.integers(1, 99, rng.integers(1, 30))


def photo(label):
    corners = {"xmin": [0.1, 0.3], "ymin": [0.2, 0.1], "xmax": [0.7, 0.9], "ymax": [0.8, 0.5]}
    return {f"image/object/bbox/{key}": x for key, x in corners.items()} | {
        "image/encoded": picture(),
        "image/class/label": label,
        "image/object/class/label": [1, 2],
        "image/height": 110,
        "image/width": 150,
        "image/segmentation/class/encoded": picture("PNG", "L"),
    }


def prepare(name, features, row, lengths):
    """A TFDS folder, described by TFDS itself."""
    for split in ("train", "validation"):
        for i, count in enumerate(lengths):
            write(
                f"{name}/1.0.0/{name}-{split}.tfrecord-{i:05}-of-{len(lengths):05}",
                (row() for _ in range(count)),
            )
    splits = [
        tensorflow_datasets.core.SplitInfo(split, lengths, 0) for split in ("train", "validation")
    ]
    tensorflow_datasets.folder_dataset.write_metadata(
        data_dir=DATA / name / "1.0.0",
        features=kinds.FeaturesDict(features),
        split_infos=splits,
        supervised_keys=tuple(features)[:2],
        check_data=False,
        filename_template="{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
    )
    return str(DATA / name / "1.0.0")


kinds = tensorflow_datasets.features
PHOTOS = write("photos", map(photo, range(8)))
PAIRS = write("pairs-dev", ({"inputs": tokens(), "targets": tokens()} for _ in range(300)))
_SIZES = dict.fromkeys(("input_ids", "input_mask", "segment_ids"), 8) | {
    "masked_lm_positions": 2,
    "masked_lm_ids": 2,
    "label_ids": 1,
    "unique_ids": 1,
    "next_sentence_labels": 1,
}
BERT = write(
    "bert",
    (
        {key: rng.integers(0, 9, n) for key, n in _SIZES.items()} | {"masked_lm_weights": [0.5, 1]}
        for _ in range(20)
    ),
)
_BOX = {"path": b"a.jpg", "area": 0.5, "bbox": [0.1, 0.2, 0.3, 0.4], "id": 1, "image_id": 2}
COCO = write("coco", (_BOX | {"image": picture(), "target": i, "category_id": i} for i in range(5)))
for number in range(3):
    with wave.open(f"{DATA}/{number}.wav", "wb") as clip:
        clip.setparams((1, 2, 16000, 0, "NONE", ""))
        clip.writeframes(rng.integers(-9999, 9999, 2000 + 700 * number, np.int16).tobytes())
(DATA / "criteo").write_text("".join(f"{i % 2}\t{i / 7}\t\t{i}\t3\n" for i in range(20)))
IMAGENET = prepare(
    "pictures",
    {"image": kinds.Image(encoding_format="jpeg"), "label": kinds.ClassLabel(names=["a", "b"])},
    lambda: {"image": picture(), "label": rng.integers(2)},
    [5, 3],
)
MIXED = prepare(
    "mixed",
    {
        "text": kinds.Text(),
        "label": kinds.ClassLabel(num_classes=999),
        "ids": kinds.Tensor(shape=(None,), dtype=np.int32),
        "flag": np.bool_,
        "raw": kinds.Tensor(shape=(2, None), dtype=np.int16, encoding="bytes"),
        "sound": kinds.Audio(sample_rate=8000),
        "pair": kinds.Translation(["de", "en"]),
        "things": kinds.Sequence(
            {"box": kinds.BBoxFeature(), "mask": kinds.Image(shape=(None, None, 1))}
        ),
    },
    lambda: {
        "text": b"a b",
        "label": rng.integers(999),
        "ids": tokens(),
        "flag": rng.integers(2),
        "raw": rng.bytes(12),
        "sound": tokens(),
        "pair/de": b"ja",
        "pair/en": b"yes",
        "things/box": rng.random(8),
        "things/mask": [picture("PNG", "L")] * 2,
    },
    [40, 17, 33],
)


def resnet(lib, train):
    module = lib.load("official.legacy.image_classification.resnet.imagenet_preprocessing")
    return module.input_fn(train, "", 4, filenames=[PHOTOS])


def bert(lib, form):
    module = lib.load("official.legacy.bert.input_pipeline")
    if form == "pretrain":
        return module.create_pretrain_dataset([BERT], 8, 2, 4, is_training=False)
    return getattr(module, f"create_{form}_dataset")(BERT, 8, 4, is_training=False)


def transformer(lib, static):
    module = lib.load("official.legacy.transformer.data_pipeline")
    return module._read_and_batch_from_files(PAIRS, 128, 24, 2, False, 1, static)


def detection(lib):
    decoder = lib.load("official.vision.dataloaders.tf_example_decoder").TfExampleDecoder(
        regenerate_source_id=True
    )
    return lib.tf.data.TFRecordDataset(PHOTOS).map(decoder.decode)


def classification(lib, train):
    module = lib.load("official.vision.dataloaders.classification_input")
    settings = types.SimpleNamespace(
        num_layers=2,
        magnitude=10,
        cutout_const=8,
        translate_const=9,
        prob_to_apply=None,
        exclude_ops=[],
        magnitude_std=0,
    )
    parser = module.Parser(
        [32, 32],
        10,
        aug_type=types.SimpleNamespace(type="randaug", randaug=settings) if train else None,
    )
    return (
        lib.tf.data.TFRecordDataset(PHOTOS)
        .repeat()
        .map(module.Decoder().decode)
        .map(parser.parse_fn(train))
        .batch(8)
    )


def segmentation(lib):
    module = lib.load("official.vision.dataloaders.segmentation_input")
    image = types.SimpleNamespace(
        feature_name="image/encoded", num_channels=3, mean=[120] * 3, stddev=[60] * 3
    )
    parser = module.Parser([48, 48], image_feature=image)
    return (
        lib.tf.data.TFRecordDataset(PHOTOS)
        .map(module.Decoder(image).decode)
        .map(parser.parse_fn(True))
    )


def ranking(lib):
    params = types.SimpleNamespace(
        global_batch_size=8, sharding=True, num_shards_per_host=1, is_training=False, cycle_length=2
    )
    reader = lib.load("official.recommendation.ranking.data.data_pipeline").CriteoTsvReader(
        str(DATA / "criteo"), params, 2, [30, 30]
    )
    return reader(lib.tf.distribute.InputContext(num_replicas_in_sync=2))


def flax_imagenet(lib, train):
    module = lib.load("flax.examples.imagenet.input_pipeline")
    return module.create_split(
        lib.tfds.builder_from_directory(IMAGENET), 4, train, image_size=32, shuffle_buffer_size=8
    )


def pairs(tf):
    spec = dict.fromkeys(("inputs", "targets"), tf.io.FixedLenSequenceFeature([], tf.int64, True))
    rows = tf.data.TFRecordDataset(PAIRS).map(
        lambda record: tf.io.parse_single_example(record, spec)
    )
    return rows.map(lambda row: {key: tf.cast(x, tf.int32) for key, x in row.items()})


def wmt(lib, packed):
    module = lib.load("flax.examples.wmt.input_pipeline")
    return module.preprocess_wmt_data(pairs(lib.tf), False, 1, packed, max_length=40, batch_size=8)


def sst2(lib):
    module = lib.load("flax.examples.sst2.input_pipeline")
    assert module.get_num_examples(pairs(lib.tf)) == 300
    shapes = {"inputs": [None], "targets": [30]}
    return module.get_bucketed_batches(
        pairs(lib.tf), 8, 8, 32, shapes, lambda row: lib.tf.size(row["inputs"])
    )


def big_vision(lib, steps):
    for name in ("ops_general", "ops_image"):
        lib.load(f"big_vision.pp.{name}")
    function = lib.load("big_vision.pp.builder").get_preprocess_fn(
        f"{steps}|value_range(-1, 1)|onehot(2, key='label', key_result='labels')"
        "|keep('image', 'labels')",
        False,
    )
    skip = {"image": lib.tfds.decode.SkipDecoding()}
    return (
        lib.tfds.builder_from_directory(IMAGENET)
        .as_dataset("train", decoders=skip)
        .repeat()
        .map(function)
        .batch(8)
    )


def maxtext(lib, packed):
    module = lib.load("maxtext.input_pipeline.tfds_data_processing")
    module.input_pipeline_utils.get_tokenizer = lambda *_: types.SimpleNamespace(pad_id=0)
    return module.preprocessing_pipeline(
        pairs(lib.tf), "", "", 8, 40, ["inputs"], tokenize=False, pack_examples=packed
    )


def script(lib, path, **constants):
    """The functions of a script that would download its data and train."""
    tree = ast.parse(Path(path).read_text())
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    scope = {"tf": lib.tf, "AUTOTUNE": lib.tf.data.AUTOTUNE, **constants}
    exec(compile(tree, path, "exec"), scope)
    return types.SimpleNamespace(**scope)


def example(lib, name, **constants):
    return script(lib, PUBLIC / f"keras-io/examples/{name}.py", **constants)


def melanoma(lib, labeled):
    constants = {"partial": functools.partial, "IMAGE_SIZE": [110, 150]}
    return example(lib, "keras_recipes/tfrecord", **constants).load_dataset([COCO], labeled)


def coco(lib):
    module = example(lib, "keras_recipes/creating_tfrecords")
    return (
        lib.tf.data.TFRecordDataset(COCO).map(module.parse_tfrecord_fn).map(module.prepare_sample)
    )


def speech(lib):
    constants = {"frame_length": 256, "frame_step": 160, "fft_length": 384, "maxlen_x": 4000}
    letters = keras.layers.StringLookup(vocabulary=list("abc "), oov_token="")
    module = example(lib, "audio/ctc_asr", char_to_num=letters, wavs_path=f"{DATA}/", **constants)
    takes_path = "wavs_path" not in module.encode_single_sample.__code__.co_names
    names = [f"{DATA}/{i}.wav" if takes_path else str(i) for i in range(3)]
    clips = lib.tf.data.Dataset.from_tensor_slices((names, ["a cab", "bé", "c"]))
    return clips.map(module.encode_single_sample).padded_batch(2)


def reviews(lib):
    name = "nlp/text_classification_from_scratch"
    clean = example(lib, name, re=re, string=string).custom_standardization
    layer = keras.layers.TextVectorization(9, clean, output_sequence_length=6)
    texts = ["A film.<br />Good, GOOD!", "a bad film", "", "so-so; a film"]
    rows = lib.tf.data.Dataset.from_tensor_slices((texts, [1, 0, 0, 1])).batch(3)
    layer.adapt(rows.map(lambda text, label: text))
    return rows.map(example(lib, name, vectorize_layer=layer).vectorize_text)


def timeseries(lib):
    path = keras.utils.timeseries_dataset_from_array.__code__.co_filename
    module = script(lib, path, np=np, keras_export=lambda names: lambda function: function)
    return module.timeseries_dataset_from_array(np.arange(99.0), np.arange(99), 7, 2, 3, 8)


def tfds(lib):
    builder, halves = (
        lib.tfds.builder_from_directory(MIXED),
        lib.tfds.even_splits("train[7%:]+validation[:9]", 2),
    )
    splits = "all", "train[-31:-2]", "train[1shard]+validation[2shard:]", *halves
    config = lib.tfds.ReadConfig(add_tfds_id=True)
    parts = [builder.as_dataset(split, read_config=config) for split in splits]
    return functools.reduce(lambda a, b: a.concatenate(b), parts)


# Each has its arguments, and how near each value must come; or None, to compare distributions.
# A crop's edge has the whole image's colours here, and not in TensorFlow.
PIPELINES = {
    "resnet, eval": (resnet, False, 1e-3),
    "resnet, train": (resnet, True, None),
    **{f"bert, {form}": (bert, form, 0) for form in ("pretrain", "classifier", "squad")},
    "transformer, buckets": (transformer, False, 0),
    "transformer, static": (transformer, True, 0),
    "detection": (detection, 1e-3),
    "classification, eval": (classification, False, 0.1),
    "classification, RandAugment": (classification, True, None),
    "segmentation": (segmentation, 1e-4),
    "ranking": (ranking, 1e-6),
    "flax imagenet, eval": (flax_imagenet, False, 0.1),
    "flax imagenet, train": (flax_imagenet, True, None),
    "flax wmt, packed": (wmt, True, 0),
    "flax wmt, padded": (wmt, False, 0),
    "flax sst2": (sst2, 0),
    "big_vision, eval": (big_vision, "decode|resize_small(40)|central_crop(32)", 0.01),
    "big_vision, train": (big_vision, "decode_jpeg_and_inception_crop(32)|flip_lr", None),
    "maxtext, packed": (maxtext, True, 0),
    "maxtext, padded": (maxtext, False, 0),
    "keras-io tfrecord, labelled": (melanoma, True, 0),
    "keras-io tfrecord, unlabelled": (melanoma, False, 0),
    "keras-io creating_tfrecords": (coco, 1e-3),
    "keras-io ctc_asr": (speech, 1e-3),
    "keras-io text classification": (reviews, 0),
    "keras timeseries": (timeseries, 0),
    "tfds": (tfds, 0),
}


def compare(found, expected, tolerance):
    in_order = tensorflow.data.Options()
    in_order.deterministic = True
    expected = expected.with_options(in_order)
    if tolerance is not None:
        assert_same(
            plain(list(found.take(400 if tolerance == 0 else 8))),
            plain(list(expected.take(400 if tolerance == 0 else 8))),
            tolerance,
        )
        return
    sides = (
        tensorflow.nest.flatten(plain(next(iter(x.take(32).batch(32))))) for x in (found, expected)
    )
    for a, b in zip(*sides, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose([a.mean(), a.std()], [b.mean(), b.std()], atol=0.25 * b.std())


def main(pattern=""):
    warnings.simplefilter("ignore")
    libraries = Library(stoker.tf, stoker.tfds), Library(tensorflow, tensorflow_datasets)
    chosen, passed = [name for name in PIPELINES if re.search(pattern, name)], 0
    for name in chosen:
        make, *args, tolerance = PIPELINES[name]
        try:
            compare(*(make(lib, *args) for lib in libraries), tolerance)
        except Exception:
            print(f"FAILS   {name}\n{traceback.format_exc(-6)}", flush=True)
        else:
            passed += 1
            print(f"agrees  {name}", flush=True)
    print(f"{passed} of {len(chosen)} agree")
    return passed != len(chosen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[2:]))
