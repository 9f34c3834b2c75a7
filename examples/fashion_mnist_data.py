"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, MIT licence) as NumPy arrays.

It comes from Debian's dataset-fashion-mnist where that is installed, and is downloaded otherwise.
"""

import gzip
import hashlib
import http.client
import os
import urllib.request
import zlib
from pathlib import Path

import numpy as np

INSTALLED = Path("/usr/share/datasets/fashion-mnist")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stoker/fashion-mnist"
URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets"

# Of the contents, since copies differ in how they were compressed.
SHA256 = {
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
}


def unpack(name, compressed):
    """The contents, or None if they are damaged."""
    try:
        contents = gzip.decompress(compressed)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    return contents if hashlib.sha256(contents).hexdigest() == SHA256[name] else None


def read(name):
    for path in (INSTALLED / f"{name}.gz", CACHE / f"{name}.gz"):
        if path.exists() and (contents := unpack(name, path.read_bytes())):
            return contents
    url = f"{URL}/{name}.gz"
    print(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            compressed = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise SystemExit(f"{url}: {error}. Put the file in {CACHE} and run again.") from error
    if not (contents := unpack(name, compressed)):
        raise SystemExit(f"{url}: the download does not match its checksum.")
    CACHE.mkdir(parents=True, exist_ok=True)
    (CACHE / f"{name}.gz").write_bytes(compressed)
    return contents


def load(split):
    """The uint8 images and labels of "train" or "test"."""
    prefix = {"train": "train", "test": "t10k"}[split]
    images = np.frombuffer(read(f"{prefix}-images-idx3-ubyte"), np.uint8, offset=16)
    labels = np.frombuffer(read(f"{prefix}-labels-idx1-ubyte"), np.uint8, offset=8)
    return images.reshape(-1, 28, 28), labels
