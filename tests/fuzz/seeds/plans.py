"""Seeds for parsers/plans.c. The other targets run some of them as they are."""

import numpy as np

from stoker import _core, data, dtypes, image, io, ops
from stoker.data import Dataset
from stoker.image._warping import project

KINDS = {"i": np.int64, "f": np.float32, "b": "string"}
FILES = ["one", "two"]


def each(kind, *shape, **options):
    return {key: kind(*shape, dtype, **options) for key, dtype in KINDS.items()}


def parse(record):
    return io.parse_single_example(record, {"i": io.FixedLenFeature([], np.int64)})["i"]


def parsers(sample, *functions):
    return Dataset.zip(*[Dataset.from_tensors(sample).map(function) for function in functions])


def example_parsers():
    def dense(tensors):
        return {key: ops.sparse.to_dense(tensor) for key, tensor in tensors.items()}

    def single(features):
        return lambda record: io.parse_single_example(record, features)

    def steps(features):
        return lambda record: io.parse_single_sequence_example(record, None, features)[1]

    sparse = io.SparseFeature("a key of over sixteen bytes", "f", np.float32, 4)
    return parsers(
        b"",
        single(each(io.FixedLenFeature, [])),
        single({"i": io.FixedLenFeature([2], np.int64, [0, 1])}),
        single(each(io.FixedLenSequenceFeature, [], allow_missing=True)),
        single(each(io.RaggedFeature)),
        lambda record: dense(single({"f": sparse})(record)),
        lambda record: dense(io.parse_example([record, record], each(io.VarLenFeature))),
        steps({"i": io.FixedLenSequenceFeature([], np.int64)}),
        steps(each(io.VarLenFeature)),
    )


def text_parsers():
    return parsers(
        b"1",
        lambda line: io.decode_csv(line, [0, 0.5, "x", dtypes.int64]),
        lambda line: io.decode_csv(line, ["", np.float64(0)], "\t", False, "NA", [1, 3]),
        lambda line: (ops.strings.split(line), ops.strings.split(line, ", ", 2)),
        lambda line: (
            ops.strings.unicode_split(line, "UTF-8"),
            ops.strings.unicode_decode(line, "UTF-8", "ignore"),
        ),
        lambda line: (
            ops.strings.to_hash_bucket_fast(line, 9),
            ops.strings.to_hash_bucket(line, 9),
        ),
        lambda line: ops.strings.to_hash_bucket_strong(line, 9, [1, 2]),
        lambda line: ops.strings.regex_replace(line, r"(\w+)\s*,", r"\1;"),
        ops.audio.decode_wav,
        lambda line: io.decode_raw(line, np.int16, little_endian=False),
        lambda line: io.decode_raw(line, np.float32, fixed_length=8),
        *[lambda line, t=t: ops.strings.to_number(line, t) for t in ("int32", "int64", "float32")],
    )


def tensor_parsers():
    types = ["bool", "int8", "int32", "uint64", "float16", "float32", "complex128", "string"]
    return parsers(b"", *[lambda text, t=t: io.parse_tensor(text, t) for t in types])


def groups():
    def text(x):
        words = ops.as_string(ops.cast(ops.range(x % 4), np.float32) / 3, width=9)
        grams = ops.strings.ngrams(ops.RaggedTensor.from_row_lengths(words, [x % 4]), 2)
        return ops.strings.reduce_join(grams, -1), ops.unique_with_counts(words).count

    def crop(x):
        pixels = ops.fill([1, 6, 5, 3], ops.cast(x, np.float32))
        size = image.sample_distorted_bounding_box([6, 5, 3], [[[0, 0, 1, 1]]], 1).size
        turned = project(
            pixels, [[1, 0.5, -1, 0.2, 1, 2, 0, 0]], size[:2], 0.0, "BILINEAR", "REFLECT"
        )
        return ops.signal.rfft(turned, [4])

    def grown(x):
        return ops.while_loop(
            lambda y: True, lambda y: [y + "a"], [ops.as_string(x)], maximum_iterations=3
        )[0]

    rows = Dataset.range(9)
    return {
        "buckets": rows.map(text).bucket_by_sequence_length(lambda a, b: ops.size(b), [2], [2, 3]),
        "windows": rows.window(3, 2).flat_map(lambda window: window.batch(3)),
        "scan": rows.map(grown).unique().scan("", lambda state, x: (state + x, state)),
        "crops": rows.map(crop),
    }


def image_parsers():
    return parsers(
        b"",
        image.decode_image,
        image.decode_gif,
        image.decode_webp,
        lambda file: image.decode_bmp(file, 4),
        image.extract_jpeg_shape,
        lambda file: image.decode_and_crop_jpeg(file, [2, 3, 5, 4], 3),
        lambda file: image.decode_png(file, 1),
        lambda file: image.decode_png(file, 4, np.uint16),
        lambda file: image.decode_jpeg(file, 3, 2, False, True, 0.5),
    )


def stages():
    """Each is finite, so that no position is far away."""
    numbers, records = Dataset.range(12), data.TFRecordDataset(FILES)

    def counts(n):
        return Dataset.range(n % 4)

    return [
        records.map(parse).batch(2).prefetch(2),
        records.shuffle(4, seed=1).repeat(2).skip(1).take(20),
        Dataset.from_tensor_slices(FILES * 2).interleave(data.TFRecordDataset, 3, 2, 2),
        numbers.flat_map(counts).filter(lambda n: n != 1).shuffle(3).enumerate(),
        Dataset.zip(numbers.shard(2, 1), Dataset.random(2)).batch(4).unbatch().repeat(3),
        Dataset.sample_from_datasets([numbers, numbers.concatenate(numbers)], [0.3, 0.7], seed=1),
        numbers.shuffle(5).cache().repeat(2).take_while(lambda n: n < 12),
        numbers.map(ops.range).padded_batch(3).ignore_errors().repeat(2),
        numbers.shuffle(3, seed=2).cache("cache").apply(data.experimental.assert_cardinality(12)),
        Dataset.choose_from_datasets([records, records.skip(2)], Dataset.range(2).repeat(6)),
    ]


def cached():
    rows = Dataset.range(5).map(lambda n: (n, ops.range(n % 2 + 1), ops.fill([2], b"ab")))
    return rows.cache("cache").shuffle(2, seed=1).padded_batch(2).unbatch()


def functions():
    table = ops.lookup.StaticHashTable(ops.lookup.KeyValueTensorInitializer([b"a"], [1]), -1)
    strings, random = ops.strings, ops.random
    matrices = Dataset.from_tensor_slices(np.arange(24, dtype="f").reshape(4, 2, 3))
    pictures = Dataset.from_tensor_slices(np.arange(72, dtype=np.uint8).reshape(2, 3, 4, 3))
    texts = Dataset.from_tensor_slices([[b" a b", b"12"], [b"", b"a"]])
    options = data.Options()
    options.threading.private_threadpool_size = 1
    return {
        "arithmetic": matrices.map(lambda x: ops.cast(ops.exp(x) * 2 > x[0], "int32") // 3),
        "reductions": matrices.map(lambda x: (ops.reduce_sum(x, 1), ops.argmax(x), ops.cumsum(x))),
        "products": matrices.map(lambda x: (ops.matmul(x, ops.transpose(x)), ops.sort(x))),
        "movement": matrices.map(
            lambda x: ops.tile(ops.pad(ops.concat([x, x], 0), [[1, 0], [0, 1]]), [1, 2])[::-1, 1:]
        ),
        "shapes": matrices.map(
            lambda x: ops.broadcast_to(ops.reshape(x, [-1]), [ops.shape(x)[0], 6])
        ).with_options(options),
        "indexing": matrices.map(
            lambda x: (
                ops.gather(x, [1, 0], axis=1),
                ops.where(x > 2),
                ops.tensor_scatter_nd_update(x, [[0, 1]], [1.0]),
            )
        ),
        "control": matrices.map(
            lambda x: ops.cond(x[0, 0] > 0, lambda: ops.map_fn(ops.square, x), lambda: x)
        ),
        "checks": Dataset.range(4).map(
            lambda n: (ops.assert_less(n, 2), ops.ensure_shape(ops.range(n), [1]))[1]
        ),
        "draws": matrices.map(
            lambda x: (random.normal([2]), random.stateless_uniform([2], [1, 2]), random.shuffle(x))
        ),
        "strings": texts.map(
            lambda s: (
                strings.length(strings.join([strings.strip(s), strings.upper(s)], "-")),
                strings.substr(s, 0, 1) == b"a",
                table.lookup(s),
            )
        ),
        "pictures": pictures.map(
            lambda p: (image.resize(p, [2, 5]), image.decode_png(image.encode_png(p)))
        ),
        "files": data.TextLineDataset(FILES)
        .concatenate(data.FixedLengthRecordDataset("one", 9, 1, 1))
        .concatenate(Dataset.from_tensors("one").map(io.read_file)),
        "captures": Dataset.range(1, 4).flat_map(
            lambda n: Dataset.from_tensor_slices(ops.range(n)).map(lambda m: m + n).repeat(n)
        ),
    }


def seeds():
    plans = {
        "example-parsers": example_parsers(),
        "text-parsers": text_parsers(),
        "tensor-parsers": tensor_parsers(),
        "image-parsers": image_parsers(),
        "cached": cached(),
        **{f"stages-{number}": dataset for number, dataset in enumerate(stages())},
        **functions(),
        **groups(),
    }
    for name, dataset in plans.items():
        yield name, b"p" + _core.encode_plan(dataset._plan)
