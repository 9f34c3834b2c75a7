"""Calls of every function of stoker.tf, for test_every_function.py.

A row names functions and lists their arguments as source text. Its capitals are the tensors of
`TENSORS`, which in a map are traced. TensorFlow decides whether a call is valid, and what it gives.
"""

import io
import wave
import zlib

import ml_dtypes
import numpy as np
from PIL import Image

import stoker.tf

rng = np.random.default_rng(0)


def picture(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, kind, **options)
    return file.getvalue()


def sound():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((2, 2, 8000, 0, "NONE", ""))
        writer.writeframes((np.arange(40, dtype="<i2") * 1601).tobytes())
    return file.getvalue()


def record(sequence=False, **lists):
    train = stoker.tf.train
    kinds = {
        float: lambda x: train.Feature(float_list=train.FloatList(value=x)),
        int: lambda x: train.Feature(int64_list=train.Int64List(value=x)),
        bytes: lambda x: train.Feature(bytes_list=train.BytesList(value=x)),
    }
    features = {key: kinds[type(x[0])](x) for key, x in lists.items()}
    context = train.Features(feature=features)
    if not sequence:
        return train.Example(features=context).SerializeToString()
    steps = {key: train.FeatureList(feature=[x, x]) for key, x in features.items()}
    lists = train.FeatureLists(feature_list=steps)
    return train.SequenceExample(context=context, feature_lists=lists).SerializeToString()


PIXELS = rng.integers(0, 256, (18, 26, 3), np.uint8)
X = rng.normal(size=(3, 4)).astype("f") * 2
BOXES = "tf.sort(tf.reshape(REAL, [-1, 4])[:20]), REAL[0, :20, 0]"
TENSORS = {
    "X": X,
    "V": np.float32([0.5, -1.5, 2.5, 0]),
    "F": np.float32(1.5),
    "T": rng.normal(size=(2, 3, 4)).astype("f"),
    "ODD": np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e30, -1e-30, 1, -1, 100, -100]),
    "D": X.astype("d"),
    "H": X.astype("e"),
    "BF": X.astype(ml_dtypes.bfloat16),
    "C": (X + 1j * X[::-1]).astype("F"),
    "EMPTY": np.zeros((0, 4), "f"),
    "I": rng.integers(-9, 9, (3, 4), np.int32),
    "J": np.int32([2, 0, 1, 2]),
    "L": np.int64([3, -2, 7, 2**40]),
    "U": np.uint8([0, 7, 200, 255]),
    "N": np.int32(2),
    "MINUS": np.int32(-1),
    "ZERO": np.int32(0),
    "B": X > 0,
    "YES": np.bool_(True),
    "S": np.array(b" a,Bc,,d\xc3\xa9 ", object),
    "WORDS": np.array([b"one two", b"", b"3", b"Four"], object),
    "NUMBERS": np.array([b"12", b" -7 ", b"+3"], object),
    "RGB": PIXELS,
    "REAL": PIXELS.astype("f") / 255,
    "GREY": PIXELS[..., :1],
    "MANY": np.stack([PIXELS, PIXELS[::-1]]),
    "JPEG": np.array(picture("JPEG"), object),
    **{kind: np.array(picture(kind), object) for kind in ("BMP", "GIF", "WEBP")},
    "CMYK": np.array(picture("JPEG", "CMYK"), object),
    "CUT": np.array(picture("JPEG")[:-150], object),
    "CUT_SCANS": np.array(picture("JPEG", progressive=True)[:-60], object),
    "PNG": np.array(picture("PNG", "RGBA"), object),
    "WAV": np.array(sound(), object),
    "WAVES": np.sin(np.arange(2 * 75, dtype="f").reshape(2, 75) ** 2 / 9),
    "LENGTHS": np.array([bytes(range(255, 255 - n, -1)) for n in range(200)], object),
    "BROKEN": np.array([b"a\xe2\x82z\xff\xf0\x9f\x98\x80\xed\xa0\x80", b""], object),
    "RECORD": np.array(record(a=[1.0], b=[1, 2], c=[b"x"], d=[3, 0]), object),
    "RECORDS": np.array([record(a=[1.0], b=[1, 2], d=[2, 1]), record(a=[2.0], c=[b"y"])], object),
    "STEPS": np.array(record(True, a=[1.0], b=[1, 2], c=[b"x"]), object),
}

EACH_TYPE = "X; ODD; D; H; BF; C; I; U; B; S; EMPTY; F"
PAIRS = (
    "X, V; X, 2; 2, X; X, 0.1; ODD[:, None], ODD; D, D[0]; H, H[0]; BF, BF[0]; C, C[0]; I, J + 1; "
    "I, -3; L, 5; U, U[::-1] | 1; B, B[0]; WORDS, WORDS; X, I; X, D; I, 0.5; X, X[:, :3]; "
    "EMPTY, V; X, np.float64(3); X, [1, 2, 3, 4]; X, None"
)
AXES = (
    "X; X, 0; T, [0, -1], True; X, []; X, 2; X, [0, 0]; D, 1; H; BF, 1; I, 1; U; B; B, 0; C; ODD; "
    "ODD[:4]; EMPTY; EMPTY, 0; F; S"
)
FEATURES = (
    "{'d': tf.io.RaggedFeature(tf.int64), 'a': tf.io.FixedLenFeature([1], tf.float32), "
    "'c': tf.io.VarLenFeature(tf.string), 'b': tf.io.VarLenFeature(tf.int64), "
    "'A': tf.io.RaggedFeature(tf.int64, 'd')}"
)
SPARSE = "{'z': tf.io.SparseFeature('d', 'b', tf.int64, 4), 'a': tf.io.VarLenFeature(tf.float32)}"
LISTS = (
    "{'a': tf.io.FixedLenFeature([], tf.float32), 'b': tf.io.VarLenFeature(tf.int64)}, "
    "{'a': tf.io.FixedLenSequenceFeature([], tf.float32), 'c': tf.io.VarLenFeature(tf.string)}"
)
IMAGES = "RGB; REAL; GREY; MANY; X; V"

UNARY = (
    "abs negative sign square sqrt exp sin cos tan tanh sigmoid asin acos atan floor round "
    "math.ceil math.rint math.rsqrt math.expm1 math.log math.log1p math.erf math.reciprocal "
    "math.softplus math.is_nan math.is_inf math.is_finite nn.relu logical_not bitwise.invert"
)
BINARY = (
    "add subtract multiply divide truediv maximum minimum atan2 pow equal not_equal less "
    "less_equal greater greater_equal logical_and logical_or math.logical_xor math.floordiv "
    "math.floormod math.divide_no_nan math.squared_difference bitwise.bitwise_and "
    "bitwise.bitwise_or bitwise.bitwise_xor bitwise.left_shift bitwise.right_shift"
)
POINTWISE = f"{UNARY} {BINARY}"
SPLIT = "tf.strings.split(WORDS)"
RAGGED = "tf.RaggedTensor.from_row_lengths(V, np.int64([1, 0, 3]))"
NESTED = "tf.RaggedTensor.from_nested_row_lengths(D[0], [[2, 0, 1], [1, 0, 3]])"
VECTORS = "tf.RaggedTensor.from_row_lengths(I, np.int64([2, 0, 1]))"
SOME, OTHERS = "tf.sparse.from_dense(tf.maximum(I, 0))", "tf.sparse.from_dense(I % 2 * -I)"
WARP = "images=MANY, transforms=[[1.1, 0.4, -9, -0.3, 1.2, 7, 0.002, 0]], output_shape=[20, 41]"

ROWS = {
    f"{UNARY} identity zeros_like ones_like shape size rank convert_to_tensor": EACH_TYPE,
    BINARY: PAIRS,
    "math.floordiv math.floormod divide pow": "I, J; I, MINUS; X, 0.0; X, 0.25; ODD, 2; BF, 2",
    "reduce_sum reduce_prod reduce_min reduce_max reduce_mean reduce_all reduce_any "
    "math.reduce_std math.reduce_variance math.count_nonzero": AXES,
    "argmax argmin": "X; X, -1; I, 1, tf.int32; B; U; X, 2; EMPTY; EMPTY, 1; F; BF; "
    "X, 0, tf.float32",
    "cumsum math.cumprod": "X; X, 1, True; I, -1, True, True; U; H; X, 2; EMPTY, 0, True; F; B",
    "sort argsort": "X; X, 0; I, -1, 'DESCENDING'; U; X, 2; X, 0, 'UP'; F; EMPTY; B; T, 1",
    "math.top_k": "X; X, 2; I, N; X, 5; X, 0; X, MINUS; F; X, 2, index_type=tf.int64",
    "nn.softmax": "X; T, 1; H; I; F; X, 2; EMPTY; X * 1000",
    "math.l2_normalize": "X; X, 1; X, [0, 1]; X * 0; I; C",
    "norm": "X; X, 1; X, 3, 1, True; X, np.inf, 0; X, 0; X, -1; X, 'fro'; X, 'fro', [0, 1]; I; C; "
    "T, 1, (1, 2); T, np.inf, (1, 2); T, 'euclidean', (0, 2), True",
    "matmul": "X, X, True; X, X, transpose_b=True; T, X, False, True; X, X; V, V; I, I, True; "
    "C, C, adjoint_a=True; EMPTY, EMPTY, True; BF, BF, True",
    "add_n": "[X, X, X]; [I]; [X, V]; []; [X, I]",
    "clip_by_value": "X, -1, 1; ODD, -1, 1; I, 0, J; X, 1, -1; V, X, 9; I, 0.5, 2",
    "cast saturate_cast": "X, tf.int32; X, tf.bfloat16; BF, tf.float32; BF, tf.int8; I, tf.uint8; "
    "L, tf.int32; L, tf.float16; D, tf.half; U, tf.int8; X, tf.complex64; ODD, tf.bfloat16; "
    "S, tf.int32; I, tf.string; X, 'double'; 0.1, tf.float64; U, tf.bfloat16",
    "cast": "X, tf.bool; ODD, tf.bool; B, tf.float32; C, tf.float32; S, tf.string; X, tf.variant; "
    "tf.cast(X, tf.bfloat16), tf.float32; tf.cast(X, tf.half), tf.float32; [N, 1], tf.float32",
    "bitcast": "X, tf.int32; U, tf.int8; X, tf.uint8; U, tf.int32; U[:3], tf.int32; L, tf.float32; "
    "BF, tf.uint16; S, tf.uint8; X[:, :2], tf.float64",
    "complex": "X, V; D, D; X, 1.0; I, I; X, D; H, H",
    "constant": "1; 1.5; [1, 2.5]; 2**40; True; 'a'; [b'a', 'b']; []; [[1], [2, 3]]; 1, tf.half; "
    "1.5, tf.int32; 1, tf.bool; 300, tf.uint8; 7, shape=[2, 2]; [1, 2, 3, 4], shape=[2, 2]; "
    "[1, 2, 3], shape=[2, 2]; None; 1j; np.arange(3); [1.5], tf.bfloat16; 'a', tf.int32; "
    "1, tf.string; [1, 'a']; range(3); [], tf.string",
    "convert_to_tensor": "[N, 1]; [F, 2]; [N, F]; I, tf.float32; 1, tf.float32; [V, V]; "
    "1, dtype_hint=tf.float32; 1.5, dtype_hint=tf.int32",
    "is_tensor": "X; S; 1; np.ones(2); [X]",
    "shape size": "X, tf.int64; X, tf.float32",
    "zeros_like ones_like": "X, tf.int32; I, tf.bool",
    "zeros ones": "[2, N]; N; []; [0], tf.int64; [MINUS]; [2], tf.bool; [1.5]; [2], tf.bfloat16",
    "zeros": "[2], tf.string",
    "fill": "[2, N], F; [], 1; [2], S; [2], V; [MINUS], 1",
    "range": "N; 5, N, -1; 5, N; 1, 5, ZERO; F; 0, 1, 0.1; 3, dtype=tf.float32; MINUS; L[0]; J; "
    "2.0, F; 0, F, 0.0; 1, F, dtype=tf.int32",
    "linspace": "0.0, F, 4; F, 0.0, 1; 0, N, 3; 0.0, F, 0; 0.0, F, MINUS; V, V * 2, 3; "
    "V, 1.0, N, axis=-1",
    "eye": "N; 2, 3; 2, None, [2]; 2, dtype=tf.int32; MINUS; 0",
    "meshgrid": "V, V[:2]; J, J[:2], J[:3], indexing='ij'; V; V, J; V, indexing='z'",
    "reshape": "X, [-1]; X, [N, -1]; X, [5, -1]; X, [-1, -1]; F, [1]; EMPTY, [-1, 2]; X, 12; "
    "EMPTY, [0, -1]; WORDS, [2, 2]; X, [[12]]",
    "ensure_shape": "X, [3, None]; X, [4, 3]; X, None; X, [None]",
    "expand_dims": "X, 0; X, -1; X, 3; X, [1]; F, 0; S, -1; X + 1, -3",
    "squeeze": "X[:1]; X[:1], 0; X, 0; X[:, :1, None], [-1]; X, 2; F",
    "transpose": "X; T, [1, 2, 0]; T, [0, 0, 1]; T, [0, 1]; F; C, conjugate=True; WORDS",
    "broadcast_to": "V, [N, 4]; V, [3]; X, [4]; S, [2]; F, [0]; F, [MINUS]",
    "concat": "[X, X], 0; [X, X + 1], -1; [X, EMPTY], 0; [X, V], 0; [X, I], 0; [X], 0; [F, F], 0; "
    "[X, X], 2; [WORDS, ['z']], 0; [J, [1]], 0; [], 0; X, 0",
    "stack": "[X, X]; [X, X], -1; [X, V]; [N, 1]; [X, X], 3; []; [S, 'b']; X, 1",
    "unstack": "X; X, axis=1; X, 3; X, 2; F; X, axis=2",
    "split": "X, 2, 1; X, 2; X, [1, -1]; X, [1, 1]; X, [N, 1]; X, 0; X, [-1, -1]; X, 3, 2; "
    "X, [1, 2], num=2; X, [N, MINUS], 1; X, [4, -1]",
    "tile": "X, [N, 1]; X, [2]; X, [0, 1]; X, [MINUS, 1]; WORDS, [2]",
    "repeat": "X, N; X, [1, 0, 2], 0; X, [1, 2], 0; X, MINUS; F, 3; X, [2], -1; V, -J; X, 2, 2; "
    "F, 2, 0; X, ZERO, 1",
    "roll": "X, N, 1; X, [1, -5], [0, 1]; X, 1, 2; EMPTY, 1, 0; X, [1, 1], [0]; F, 1, 0",
    "reverse": "X, [0]; T, [0, -1]; X, []; X, [0, 0]; X, [2]; WORDS, [0]",
    "pad": "X, [[1, 0], [N, 2]]; X, [[1, 1], [2, 2]], 'reflect'; X, [[3, 0], [0, 0]], 'REFLECT'; "
    "X, [[3, 0], [0, 4]], 'SYMMETRIC'; X, [[MINUS, 0], [0, 0]]; X, [[1, 1]]; WORDS, [[1, 0]]; "
    "I, [[1, 1], [0, 0]], constant_values=N; X, [[0, 0], [0, 0]], 'WRAP'; V, [1, 1]",
    "slice": "X, [1, N], [-1, 2]; X, [0, 3], [1, 2]; X, [MINUS, 0], [1, 1]; X, [0], [1]; "
    "X, [3, 0], [0, -1]; X, [0, 0], [-2, 1]",
    "gather": "X, J; X, J, axis=1; X, J + 1; X, MINUS; X, N, axis=-1; X, J[:3], batch_dims=1; "
    "T, [[0], [2]], axis=2, batch_dims=1; WORDS, J; X, V; F, 0; X, J[:0]; X, L; X, J, axis=2",
    "gather_nd": "X, [[0, N], [2, 1]]; X, [[3, 0]]; X, [[MINUS]]; X, [[0, 0, 0]]; "
    "T, [[1], [2]], 1; X, [N]; X, N",
    "tensor_scatter_nd_update": "X, [[1, N]], [9.0]; X, [[N]], [V]; X, [[3]], [V]; "
    "X, [[MINUS, 0]], [F]; X, [[0]], [F]; WORDS, [[1]], ['x']",
    "boolean_mask": "X, B; X, B[:, 0]; X, B[0], 1; X, B[0]; X, YES; WORDS, B[0]; X, B[0], -1",
    "where": "B; X; B, X, V; B, 1, 0; YES, WORDS, 'x'; B, X, I; I, X, X; B, X; B, X, 0; "
    "B, 0, X; YES",
    "one_hot": "J, 3; I, N; J, 3, 5, -1, 0; J, 3, dtype=tf.int32; J, MINUS; V, 3; U, 8; N, 3; "
    "J, 3, 1.0, 0; J, 3, axis=2; J, 3, True, False; J, 3, 'y', 'n'; J, 3, 2; J, 0",
    "sequence_mask": "J; J, 4; I, N, tf.float32; N; J[:0]; J, J; J, MINUS",
    "cond": "YES, lambda: X, lambda: -X; N > 5, lambda: (N, F), lambda: (N + 1, F); "
    "B, lambda: X, lambda: X; N > 0, lambda: N, lambda: N // ZERO",
    "case": "[(N < 0, lambda: F), (N > 0, lambda: -F)], lambda: F * 2; [(N < 0, lambda: F)], "
    "lambda: -F; [(YES, lambda: F), (YES, lambda: -F)], exclusive=True; "
    "[(N < 0, lambda: F), (N < 1, lambda: -F)]",
    "switch_case": "N, [lambda: F, lambda: -F, lambda: F * 3]; MINUS, [lambda: F, lambda: -F]; "
    "N, {0: lambda: F}, lambda: -F; N, {0: lambda: F, 2: lambda: -F}; N, []",
    "map_fn": "lambda x: x * V, X; lambda p: p[0] + p[1], (X, X), fn_output_signature=tf.float32; "
    "tf.size, X, tf.int32; tf.abs, F; tf.abs, EMPTY; tf.range, J; tf.abs, X, tf.int32; "
    "tf.abs, X, swap_memory=True",
    "vectorized_map": "lambda x: x * V, X; tf.size, X; tf.abs, X, fallback_to_while_loop=False",
    "numpy_function py_function": "lambda x: x * 2, [X], tf.float32; lambda: 1 // 0, [], tf.int32; "
    "lambda s, n: (n, s), [S, N], [tf.int32, tf.string]",
    "py_function": "lambda s: s == '3', [WORDS], tf.bool; lambda u: u / 255, [U], tf.float32; "
    "lambda x: None, [X], []; lambda x: 1, [X], tf.float32; "
    "lambda x: x.numpy().astype('d'), [X], tf.float32; "
    "lambda x: tf.is_tensor(x), [S], tf.bool; lambda s: s + '!', [S], tf.string",
    "function": "lambda x: x * 2)(X; lambda x: x / 2, [tf.TensorSpec([None])])([1, 2]; "
    "tf.abs, [tf.TensorSpec([4, 4])])(X; tf.abs, [tf.TensorSpec(None, tf.int32)])(X",
    "as_dtype": "'half').size.__add__(0; tf.bfloat16).size.__add__(0; 'text'",
    "Assert": "YES, [X]; N > 2, ['small', N]; YES, [X], summarize=3; B, []",
    "assert_equal assert_less assert_greater debugging.assert_none_equal "
    "debugging.assert_less_equal debugging.assert_greater_equal": "X, X; X, X + 1; N, 1, 'no'; "
    "X, I; EMPTY, V; X, X, summarize=2",
    "debugging.check_numerics": "X, 'x'; ODD, 'odd'; I, 'i'; BF, 'bf'",
    "sparse.to_dense": "tf.SparseTensor([[0], [2]], V[:2], [4]); tf.SparseTensor([[4]], [F], [4]); "
    "tf.SparseTensor([[0, 1]], [S], [2, 2]), '?'; tf.SparseTensor([[1], [1]], V[:2], [4]); X; "
    "tf.SparseTensor([[0]], V, [4])",
    "strings.length strings.lower strings.upper strings.strip": "S; WORDS; X",
    "strings.length": "S, 'UTF8_CHAR'; WORDS, 'BYTE'; S, 'WORD'",
    "strings.lower strings.upper": "S, 'utf-8'; WORDS, 'utf-8'; S, 'latin-1'",
    "strings.substr": "S, 1, 3; S, -3, 9; S, 99, 1; WORDS, 0, N; S, 2, MINUS; S, -99, 1; "
    "WORDS, [0, 0, 1, 2], [1, 1, 1, 1]; S, [1, 2], [2, 3]; S, -2, 1, 'UTF8_CHAR'",
    "strings.join": "[S, S]; [WORDS, S], '-'; [WORDS, NUMBERS]; [S, N]; WORDS, ' '; []",
    "strings.split": "S; S, ','; S, ',', 1; WORDS; WORDS, 'o'; S, ''; S, ',,'; WORDS, None, 0; "
    "S, None, 1; WORDS[1], ','; X",
    "strings.to_number": "NUMBERS; NUMBERS, tf.int32; NUMBERS, tf.int64; WORDS; S + '1'; "
    "'1.5', tf.int32; '1e400', tf.float64; 'nan'; '0x10'; '3000000000', tf.int32; ''; "
    "'7', tf.uint32; '-7', tf.uint64; '7', tf.uint8; '0.' + '1' * 200",
    "io.decode_raw": "S, tf.uint8; S, tf.int32; S, tf.int16, False, 4; WORDS, tf.uint8; "
    "WORDS, tf.uint8, fixed_length=2; WORDS[1], tf.float32; S, tf.string; WORDS[3], tf.bfloat16",
    "io.decode_csv": "S, ['', '', 'x', '']; S, ['', '']; NUMBERS, [0]; NUMBERS, [tf.float32]; "
    "WORDS[1], [0]; WORDS[1], [0, 0]; S, [''], select_cols=[1]; S, ['', '', tf.string, '']; "
    "'1|NA', [0, 5], '|', na_value='NA'; '\"a\"\"b\",', ['', 'z']; '\"a', ['']; '1.5', [0]; "
    "'1', [[]]; '1', [[1, 2]]; '1,2\\r', [0, 0]; '1', [True]",
    "io.serialize_tensor": "np.ones((2, 2), 'f'); X; I; WORDS; S; EMPTY; BF; B; F",
    "io.parse_tensor": "tf.io.serialize_tensor(np.arange(3)), tf.int64; S, tf.int32; "
    "tf.io.serialize_tensor([1]), tf.float32",
    "io.read_file": "__file__; S; WORDS; [__file__]",
    "io.parse_example": f"RECORDS, {FEATURES}; RECORD, {FEATURES}; RECORDS, {{}}; S, {FEATURES}; "
    f"RECORDS, {SPARSE}; RECORDS, {{'c': tf.io.FixedLenFeature([], tf.string)}}; "
    "RECORDS, {'b': tf.io.FixedLenFeature([2], tf.int64, [7, 8])}; "
    "RECORDS, {'b': tf.io.FixedLenFeature([2], tf.int64, 7)}",
    "io.parse_single_example": f"RECORD, {FEATURES}; RECORDS, {FEATURES}; RECORD, {SPARSE}; "
    "RECORD, {'a': tf.io.FixedLenFeature([], tf.int64)}",
    "io.parse_sequence_example": f"STEPS[None], {LISTS}; S[None], {LISTS}; STEPS[None]",
    "io.parse_single_sequence_example": f"STEPS, {LISTS}; S, {LISTS}",
    "image.decode_jpeg": "JPEG; JPEG, 1; JPEG, 3, 2; JPEG, ratio=3; JPEG, 2; PNG, 3; S; CMYK; CUT; "
    "CUT, try_recover_truncated=True; CUT_SCANS, 3, 1, True, True, 0.3; WORDS; "
    "JPEG, dct_method='INTEGER_ACCURATE'; JPEG, fancy_upscaling=False",
    "image.decode_bmp io.decode_bmp": "BMP; BMP, 3; BMP, 2; PNG",
    "image.rgb_to_yiq image.rgb_to_yuv image.yiq_to_rgb image.yuv_to_rgb": "REAL; X",
    "image.image_gradients image.sobel_edges": "REAL[None]; REAL",
    "image.total_variation": "REAL; REAL[None]; X",
    "image.psnr image.ssim": "REAL, REAL**2, 1; MANY, RGB, 255; REAL, REAL[1:], 1",
    "image.ssim_multiscale": "REAL, REAL**2, 1, [0.4, 0.6], 5; REAL[1:], REAL[:-1], 1, [1, 1], 3",
    "image.non_max_suppression image.non_max_suppression_with_scores": f"{BOXES}, 9, 0.1; "
    f"{BOXES}, N, 0.3, 0.2; {BOXES}, 3, 1.5; X, V, 2",
    "image.combined_non_max_suppression": "tf.reshape(REAL[:16], [2, -1, 1, 4])[:, :9], "
    "tf.reshape(REAL, [2, -1, 3])[:, :9] + V[:3] / 999, 2, 7, 0.3",
    "image.non_max_suppression_padded": f"{BOXES}, 30, 0.2, 0.1, True",
    "image.non_max_suppression_overlaps": "REAL[:, :18, 0], REAL[:, 0, 1], 9, 0.7",
    "image.draw_bounding_boxes": "REAL[None], [[[.1, .2, .5, .9], [-.2, 0, .4, .3]]], X[:2, :3]",
    "io.decode_json_example": """['{"features": {"feature": {"a": {"bytesList": """
    """{"value": ["YQ==", ""]}}}}}', '{}']; S""",
    "io.encode_base64": "WORDS; S, True",
    "io.decode_base64": "tf.io.encode_base64(WORDS); 'YQ=='; S; 'a+b/'",
    "io.decode_compressed": f"S; {zlib.compress(b'a')}, 'ZLIB'; S, 'GZIP'; S, 'other'",
    "math.asinh math.acosh math.atanh math.log_sigmoid math.softsign": "X; X / 9; ODD; D; I",
    "math.reciprocal_no_nan math.zero_fraction math.reduce_euclidean_norm": "V; X",
    "math.xdivy math.xlog1py": "V, V; X, V; J, J",
    "math.scalar_mul": "F, X; V, X",
    "math.polyval": "[F, 2.0, V], X",
    "math.invert_permutation": "J[:3]; J",
    "broadcast_dynamic_shape": "J[:1], [3, 1]; [2], [3]",
    "clip_by_norm": "X, F; X, 4.0, [1]",
    "foldl": "tf.add, X; tf.maximum, J, N",
    "reverse_sequence": "X, J[:3], 1; T, J, 1, 2",
    "strided_slice": "X, [0, N], [2, 0], [1, -1]; T, [0, 0, 1], [0, 0, 2], None, 0, 0, 1, 2, 4",
    "truncatediv truncatemod": "I, 4; I, -N; I, ZERO",
    "strings.format": "'{} or {}', [X, WORDS]; '{}', S; '{}!', [T], '{}', 1; '<', B, '<'; '{}', []",
    "strings.unicode_transcode": "S, 'UTF-8', 'UTF-16-BE'; BROKEN, 'UTF-8', 'UTF-8', 'ignore'; "
    "S, 'latin1', 'UTF-8'; BROKEN, 'UTF-8', 'UTF-8', 'strict'; S, 'UTF-8', 'latin1'",
    "strings.unicode_decode_with_offsets strings.unicode_split_with_offsets": "S, 'UTF-8'; "
    "WORDS, 'UTF-8'; BROKEN, 'UTF-8'; BROKEN, 'UTF-8', 'ignore'",
    "image.decode_gif io.decode_gif": "GIF; S",
    "image.decode_webp io.decode_webp": "WEBP; S",
    "image.decode_png": "PNG; PNG, 1; PNG, 3, tf.uint16; PNG, 5; JPEG; S; PNG, 0, tf.float32",
    "image.decode_image": "PNG; JPEG, 3; JPEG, dtype=tf.float32; PNG, 3, tf.float32; S; "
    "JPEG, dtype=tf.uint16; PNG, dtype=tf.uint16; JPEG, 1, expand_animations=False",
    "image.decode_and_crop_jpeg": "JPEG, [0, 0, 18, 26]; JPEG, [N, 0, 8, 26], 1; "
    "JPEG, [0, 0, 19, 26]; JPEG, [0, 0, 0, 4]; JPEG, [0, 0, MINUS, 4]; JPEG, [0, 0, 9, 13], 3, 2",
    "image.extract_jpeg_shape image.is_jpeg": "JPEG; CMYK; PNG; S; WORDS[1]",
    "image.encode_jpeg": "RGB; GREY, quality=50; REAL; MANY; RGB, 'grayscale'; RGB, quality=101; "
    "RGB, progressive=True, optimize_size=True; "
    "RGB, density_unit='cm', x_density=7, xmp_metadata='<x/>'",
    "image.encode_png": "RGB; GREY, 9; REAL; RGB, 10; X; MANY",
    "image.adjust_jpeg_quality": "RGB, 50; REAL, 90; GREY, N; RGB, 101; "
    "RGB, 50, 'INTEGER_ACCURATE'",
    "image.convert_image_dtype": "RGB, tf.float32; REAL, tf.uint8; RGB, tf.uint16; RGB, tf.int8; "
    "REAL * 2, tf.uint8, True; RGB, tf.half; I, tf.uint8, True; RGB, tf.bfloat16; B, tf.uint8; "
    "REAL, tf.string; REAL / 2, tf.int32",
    "image.flip_left_right image.flip_up_down image.transpose image.rot90 image.rgb_to_grayscale "
    "image.grayscale_to_rgb image.rgb_to_hsv image.hsv_to_rgb "
    "image.per_image_standardization": IMAGES,
    "image.rot90": "RGB, N; MANY, 3; RGB, MINUS; RGB, 4",
    "image.adjust_brightness image.adjust_contrast image.adjust_gamma image.adjust_hue "
    "image.adjust_saturation": "RGB, 0.3; REAL, 0.7; MANY, 0.5; REAL, F; REAL, -0.5; REAL, -F; "
    "GREY, 0.5; X, 0.5; REAL, V[:3]",
    "image.resize": "RGB, [7, 9]; MANY, [30, N], 'nearest'; REAL, [9, 9], 'bicubic', True; "
    "RGB, [5, 5], 'area'; RGB, [5, 5], antialias=True; RGB, [0, 4]; RGB, [MINUS, 4]; RGB, [4]; "
    "X, [2, 2]; RGB, [4.0, 4.0]; RGB, [4, 4], 'best'; RGB[:0], [4, 4]",
    "image.resize_with_pad image.resize_with_crop_or_pad": "RGB, 10, 30; MANY, 21, 9; RGB, 0, 4; "
    "RGB, MINUS, 4; RGB, ZERO, 4; X, 2, 2",
    "image.crop_to_bounding_box image.pad_to_bounding_box": "RGB, 1, N, 5, 6; MANY, 1, N, 20, 30; "
    "RGB, 0, 0, 18, 26; RGB, 0, 0, 0, 4; RGB, 0, 0, -1, 4; RGB, 0, 0, 4, MINUS; "
    "RGB, 0, 0, ZERO, 4; RGB, MINUS, 0, 18, 26; X, 0, 0, 1, 1",
    "image.central_crop": "RGB, 0.5; MANY, 0.33; RGB, 1.0; RGB, 0.0; RGB, F; RGB, F / 2; "
    "RGB, F * 0",
    "math.real math.imag math.conj math.angle math.sinh math.cosh": "X; C",
    "math.multiply_no_nan math.xlogy": "X, V * V; V, V * V",
    "math.reduce_logsumexp": "X * 99; X, 0, True",
    "nn.log_softmax": "X * 99; X, 0",
    "unique unique_with_counts": "J; ODD; tf.tile(WORDS, [2]); EMPTY[:, 0]; X",
    "math.unsorted_segment_sum": "V, J, 4; I, [1, -1, 1], N; X, [0, 5, 0], 2; V, J[1:], 4",
    "math.unsorted_segment_mean": "V, J, 4",
    "math.segment_sum": "V, tf.sort(J); V, J",
    "math.bincount": "J; J, V, 5; J, None, None, 2; I",
    "histogram_fixed_width": "X, [-1.0, 2.0], 5; I, [-5, 5], 3; X, [1.0, 1.0]",
    "scatter_nd": "J[:, None], V, [5]; [[1], [1], [0]], X, [2, 4]; [[0, 3]], [1], [2, 3]",
    "tensor_scatter_nd_add": "X, [[0, 1], [0, 1]], V[:2]",
    "searchsorted": "tf.sort(V), X[0]; tf.sort(I), I, 'right'",
    "einsum": "'ij,kj', X, X; '...j,ij->i...', T, X; 'bij,bkj,i->bk', T, T, X[:, 0]; 'ij->j', I",
    "tensordot": "T, X, 2; T, X, [[2], [1]]; V, V, 0",
    "nn.conv2d nn.depthwise_conv2d": "REAL[None], tf.reshape(T, [2, 2, 3, 2]), "
    "[1, 2, 2, 1], 'SAME'; "
    "REAL[None], tf.reshape(X, [4, 1, 3, 1]), [1, 1, 1, 1], 'VALID', dilations=[2, 2]",
    "nn.embedding_lookup": "X, J",
    "image.extract_patches": "MANY, [1, 3, 2, 1], [1, 4, 5, 1], [1, 1, 2, 1], 'SAME'",
    "image.crop_and_resize": "MANY, [[0.1, 0.9, 0.8, -0.2]], [1], [4, 7]; "
    "MANY, [[0.1, 0.2, 0.8, 1.3]], [0], [1, 7], 'nearest', 5",
    "raw_ops.ImageProjectiveTransformV2": f"{WARP}, interpolation='NEAREST'",
    "raw_ops.ImageProjectiveTransformV3": "; ".join(
        f"{WARP.replace('MANY', images)}, fill_value=F, interpolation='{kind}', fill_mode='{edges}'"
        for images, kind in (("MANY", "NEAREST"), ("REAL[None]", "BILINEAR"))
        for edges in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ),
    "compat.v1.image.resize": "; ".join(
        f"REAL, [11, 40], {method}, {corners}" for method in range(3) for corners in (False, True)
    )
    + "; REAL, [7, 9], 3",
    "compat.v1.where": "B[:, 0], X, -X",
    "audio.decode_wav": "WAV; WAV, 3, 25; WAV, 1, 4; WAV, 2; tf.strings.substr(WAV, 0, 60); S",
    "signal.fft signal.ifft": "C; X",
    "signal.rfft": "WAVES, [64]; X, [7]",
    "signal.irfft": "C, [6]; C, [9]",
    "signal.frame": "WAVES, 10, 4; WAVES, 7, 9, True, -1; T, 2, 1, axis=1; V, 9, 2",
    "signal.stft": "WAVES, 20, 8; WAVES[0], 15, 4, 24, pad_end=True; WAVES, 16, 16, 8, None",
    "signal.inverse_stft": "tf.signal.stft(WAVES, 16, 4), 16, 4",
    "signal.overlap_and_add": "tf.ensure_shape(T, [2, 3, 4]), 3",
    "signal.hann_window signal.hamming_window": "8; 7; 8, False; 1",
    "signal.linear_to_mel_weight_matrix": "5, 17; 5, 17, 4000",
    "signal.mfccs_from_log_mel_spectrograms": "tf.ensure_shape(X, [3, 4])",
    "strings.regex_replace": r"S, '[,\\s]+', '_'; WORDS, '(o)(.)', r'\2\\\1', False; S, 'c*', '-'; "
    rf"S, '.', '<\\0>'; {SPLIT}, 'o$', ''; S, '(', ''; S, 'a', r'\1'; BROKEN, '[a-z]', ''",
    "strings.regex_full_match": r"WORDS, 'one|one two|\\d'; S, r'.*\pL '",
    "strings.to_hash_bucket strings.to_hash_bucket_fast": f"LENGTHS, 2**63 - 1; {SPLIT}, 7; S, 0",
    "strings.to_hash_bucket_strong": "LENGTHS, 2**63 - 1, [5, 2**62]",
    "as_string": "L; ODD; B; D, 2; X, 1, True; X, shortest=True; I, width=4, fill='0'; I, 2",
    "strings.reduce_join": f"WORDS; tf.as_string(I), [1, 0], True, '-'; tf.as_string(I), 0; "
    f"{SPLIT}, -1",
    "strings.unicode_split strings.unicode_decode": "S, 'UTF-8'; BROKEN, 'UTF-8'; "
    "BROKEN, 'UTF-8', 'ignore'; BROKEN, 'UTF-8', 'strict'",
    "strings.bytes_split": "S; WORDS",
    "strings.ngrams": f"WORDS, [1, 3, 5]; {SPLIT}, 2, '+'; {SPLIT}, [3, 2], pad_values=('<', '>'); "
    f"{SPLIT}, 5, ' ', '#', 1, True; tf.reshape(WORDS, [2, 2]), [1, 2]",
    "ragged.constant": "[[1, 2], [], [3]]; [['a'], ['b', 'c']]; [[[1.5], []], []]; "
    "[[[1, 2]], []], None, 1; [[1], 2]",
    "ragged.map_flat_values": f"tf.strings.length, {SPLIT}",
    "RaggedTensor.from_row_lengths": "V, [1, 0, 3]; J, [N, N]",
    "RaggedTensor.from_value_rowids": "WORDS, tf.cast(tf.sort(J), tf.int64), 5",
    "RaggedTensor.from_tensor": "I, np.int64([0, 9, 2]); tf.maximum(I, 0), padding=0",
    "math.unsorted_segment_max math.unsorted_segment_min math.unsorted_segment_prod": "V, J, 4; "
    "I, [1, -1, 1], N; U, J, 4",
    "math.unsorted_segment_sqrt_n": "X, J[1:], 4",
    "math.segment_max math.segment_min math.segment_prod math.segment_mean": "V, tf.sort(J) * 2; "
    "I, [0, 0, N]; V, J",
    "tensor_scatter_nd_sub tensor_scatter_nd_min tensor_scatter_nd_max": "V, J[:, None], X[0]; "
    "I, [[1], [1]], -I[:2]",
    "dynamic_partition": "WORDS, J, 3; X, N, 3; V, J, 2",
    "dynamic_stitch": "[J, N], [V, F]; [[2, 0], [1]], [X[:2], X[2:]]",
    "unravel_index": "J * 5, [3, 4]; N, [2, 2]; J, [1, 2]",
    "sparse.from_dense": "tf.maximum(I, 0); WORDS",
    "assert_rank": "X, 2; X, 1",
    "debugging.assert_positive debugging.assert_non_negative": "J; J + 1",
    "debugging.assert_type": "X, tf.float32; X, tf.int32",
    "debugging.assert_all_finite": "X, 'x'; ODD, 'x'",
    "debugging.assert_shapes": "[(X, ('a', 'b')), (T, (..., 'b'))]; [(X, ('a', 'a'))]; [(V, (5,))]",
    "ones zeros": "[N, F * 2]; [1, F * 2, N]",
    "less": "U, 256",
    "no_op": "",
    "get_static_value": "tf.shape(tf.zeros([2, 3]))",
    "scan": "tf.add, X; tf.subtract, I, J, reverse=True",
    "while_loop": "lambda i, x: i < N, lambda i, x: (i + 1, x * V), (0, X); "
    "lambda x: True, lambda x: [x + x], [S], maximum_iterations=N; "
    "lambda x: tf.size(x) < 9, lambda x: [tf.tile(x, [N])], [J], [tf.TensorShape([None])]",
}

# Calls on ragged and sparse tensors.
COMPOSITE_ROWS = {
    "ragged.range": "J; J, 5, N; V, 0.7, -0.6; J, J, ZERO",
    "ragged.boolean_mask": f"X, B; {RAGGED}, {RAGGED} > 0; {NESTED}, B[:, 0]; X, B[1:]",
    "ragged.stack": f"[J, J[1:]]; [J, J], 1; [{RAGGED}, X], 1; [X, X[1:, 1:]]",
    "ragged.row_splits_to_segment_ids": "tf.sort(J)",
    "ragged.segment_ids_to_row_splits": "tf.sort(J); tf.sort(J), 5, tf.int64",
    "ragged.stack_dynamic_partitions": "WORDS, tf.cast(J, tf.int64), 4",
    "concat stack": f"[{RAGGED}, X], 0; [{RAGGED}, X, {RAGGED}], 1; [{NESTED}, -{NESTED}], 2",
    "reduce_sum reduce_max reduce_mean": f"{RAGGED}, 1; {NESTED}, 0; {VECTORS}, [-1, 1]; {NESTED}",
    "reduce_any reduce_all": f"{RAGGED} > 0, 1",
    "gather": f"{NESTED}, J; WORDS, tf.ragged.range(J); {RAGGED}, N; {RAGGED}, [3]; "
    f"X, tf.ragged.range(J[1:]), batch_dims=1",
    "size rank abs ones_like": f"{NESTED}; {VECTORS}",
    "maximum": f"{RAGGED}, X[:, :1]; 0, {VECTORS}; {RAGGED}, X",
    "where": f"{RAGGED} > 0, {RAGGED}, F; {RAGGED} > 0",
    "reverse": f"{NESTED}, [0, 2]",
    "expand_dims": f"{RAGGED}, 0; {RAGGED}, -1",
    "one_hot": "tf.ragged.range(J), 2",
    "strings.split strings.bytes_split": SPLIT,
    "strings.unicode_encode": "[65, 233, 8364, 128512], 'UTF-8'; I * 7000, 'UTF-8', 'ignore'; "
    "tf.ragged.range(J) + 0xD7FF, 'UTF-8'; I, 'UTF-8', 'strict'",
    "strings.unsorted_segment_join": "WORDS, J, 4, '+'; tf.reshape(WORDS, [2, 2]), J[:2], 3; "
    "WORDS, J, N",
    "sparse.reorder sparse.transpose sparse.expand_dims sparse.reset_shape negative": SOME,
    "sparse.add sparse.maximum sparse.minimum": f"{SOME}, {OTHERS}",
    "sparse.add": f"{SOME}, {OTHERS}, 1; I, {SOME}",
    "sparse.concat": f"1, [{SOME}, {OTHERS}]; 0, [{SOME}, tf.sparse.eye(2, dtype=tf.int32)]",
    "sparse.eye": "N, 3",
    "sparse.fill_empty_rows": f"tf.sparse.reset_shape({SOME}, [5, 4]), 7",
    "sparse.map_values": f"tf.add, {SOME}, N",
    "sparse.reduce_sum sparse.reduce_max": f"{OTHERS}; {OTHERS}, 0, True; {SOME}, -1, None, True",
    "sparse.reshape": f"{SOME}, [N, -1, 3]; {SOME}, [5]",
    "sparse.retain": f"{SOME}, {SOME}.values > 3",
    "sparse.slice": f"{SOME}, [1, 1], [9, 2]",
    "sparse.sparse_dense_matmul": "tf.sparse.from_dense(X), X, True; tf.sparse.from_dense(X), X",
    "sparse.to_indicator": f"{SOME}, 9",
}

# Python's operators, on the same arguments as the functions.
OPERATORS = "+ - * / // % ** < <= == != & | ^"
INDICES = (
    "X[1]; X[N, -1]; X[3]; X[:, ::-2]; X[N:99]; X[None, ..., N]; X[B]; X[0, 0, 0]; X[::0]; F[0]; "
    "WORDS[N]; WORDS[N] == '3'; X[::N]; "
    "T[..., 1, 2::-N, None]; X[::ZERO]; X[F]; -U; ~B; ~I; abs(C); X @ X; "
    "X[:, :3] @ X; S + S; "
    "S == WORDS; np.float64(2) * X; "
    f"2 - tf.strings.length({SPLIT}) * N; tf.type_spec_from_value(X).shape.rank; "
    "tf.TensorArray(tf.float32, 3).unstack(X).write(N, V).stack(); "
    "tf.TensorArray(tf.int32, 0, True, infer_shape=False).write(0, J).write(1, J[:N]).concat(); "
    f"{NESTED}[::2, 1:]; {NESTED}[N]; {VECTORS}[:, :1, 1]; {RAGGED}[:, ::-2]; "
    f"{NESTED}.to_sparse(); "
    f"{NESTED}.merge_dims(1, 2); {VECTORS}.merge_dims(0, 1); {NESTED}.row_lengths(2); "
    f"tf.map_fn(lambda row: row[1:], {RAGGED}, fn_output_signature=tf.RaggedTensorSpec([None])); "
    f"tf.strings.reduce_join(tf.strings.bytes_split({SPLIT}), -1, separator='.'); "
    "np.ones(4) - X; U[1] / 255; tf.ensure_shape(X, [3, 4]).shape.as_list(); X.shape.rank"
)
