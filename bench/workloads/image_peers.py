"""Other loaders on the job `imagenet` of media.py. Usage: image_peers.py PEER DIR imagenet

PEER is libjpeg (only decoding the crops, on every core), dali (on the CPU), grain or tfrecord (both
with Pillow, in a process for each core). Prints the median records a second of three epochs.
"""

import concurrent.futures
import ctypes
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.append(str(Path(__file__).parents[2] / "build/peers"))  # see the Makefile
COUNT, CORES = 400, len(os.sched_getaffinity(0))
MEAN, SPREAD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]


def files_and_windows():
    """The same records, and crops from the same distribution."""
    sys.argv[1] = "stoker.tf"
    import media

    return list(
        media.records(media.photo, COUNT).map(lambda x: (x, media.window(x))).as_numpy_iterator()
    )


def with_pillow(pair):
    file, (top, left, height, width) = pair
    box = left, top, left + width, top + height
    image = np.asarray(Image.open(io.BytesIO(file)).resize((224, 224), Image.BILINEAR, box), "f")
    return (image[:, :: -1 if top % 2 else 1] - np.float32(MEAN)) / np.float32(SPREAD)


def libjpeg(pairs, folder):
    source, library = Path(__file__).with_name("jpeg_loop.c"), f"{folder}/loop.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-ljpeg", "-o", library], check=True)
    decode = ctypes.CDLL(library).decode_window

    def share(first):
        pixels = ctypes.create_string_buffer(1 << 20)
        for file, window in pairs[first::CORES]:
            decode(file, ctypes.c_ulong(len(file)), *window.tolist(), pixels)

    return lambda: concurrent.futures.ThreadPoolExecutor(CORES).map(share, range(CORES))


def dali(pairs, folder):
    from nvidia.dali import fn, pipeline_def

    for number, (file, _) in enumerate(pairs):
        Path(f"{folder}/{number}.jpg").write_bytes(file)

    @pipeline_def(batch_size=40, num_threads=CORES, device_id=None)
    def images():
        files, _ = fn.readers.file(files=list(map(str, Path(folder).iterdir())))
        crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1], use_fast_idct=True)
        small = fn.resize(crops, size=[224, 224], antialias=False)
        flips = fn.random.coin_flip()
        return fn.crop_mirror_normalize(
            small, mean=MEAN, std=SPREAD, mirror=flips, output_layout="HWC"
        )

    pipeline = images()
    return lambda: (pipeline.run() for _ in range(COUNT // 40))


def grain(pairs, folder):
    import grain

    source = (
        grain.MapDataset.source(pairs)
        .repeat()
        .map(with_pillow)
        .batch(40)
        .to_iter_dataset(grain.ReadOptions(0))
    )
    batches = iter(source.mp_prefetch(grain.multiprocessing.MultiprocessingOptions(CORES)))
    return lambda: (next(batches) for _ in range(COUNT // 40))


def tfrecord(pairs, folder):
    import torch
    from tfrecord import TFRecordWriter
    from tfrecord.tools.tfrecord2idx import create_index
    from tfrecord.torch.dataset import TFRecordDataset

    writer = TFRecordWriter(f"{folder}/records")
    for file, window in pairs:
        writer.write({"file": (file, "byte"), "window": (window.tolist(), "int")})
    writer.close()
    create_index(f"{folder}/records", f"{folder}/index")
    rows = TFRecordDataset(
        f"{folder}/records",
        f"{folder}/index",
        transform=lambda x: with_pillow((x["file"], x["window"])),
    )
    loader = torch.utils.data.DataLoader(rows, 40, num_workers=CORES, persistent_workers=True)
    return lambda: loader


if __name__ == "__main__":
    peer, times = globals()[sys.argv[1]], []
    with tempfile.TemporaryDirectory() as scratch:
        epoch = peer(files_and_windows(), scratch)
        for _ in range(4):
            start = time.perf_counter()
            for _ in epoch():
                pass
            times.append(time.perf_counter() - start)
    print(json.dumps({"records_per_s": COUNT / statistics.median(times[1:])}), flush=True)
