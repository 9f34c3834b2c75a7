"""Pretrained models of keras-hub, from Hugging Face. Usage: hub_keras.py [MODEL_TYPE ...]

Runs on JAX's default device. Prints one JSON line a row: the best seconds of a call, and a sum of
its result.
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "build/hub"))  # see the Makefile

import keras
import keras_hub
import numpy as np

TOKENS = np.random.default_rng(0).integers(1000, 20000, (16, 128), np.int32)


def generate(dtype):
    """48 tokens after a prompt of 16, greedily."""
    preset = "hf://distilbert/distilgpt2"
    model = keras_hub.models.GPT2CausalLM.from_preset(preset, preprocessor=None, dtype=dtype)
    prompt = {"token_ids": TOKENS[:1, :64], "padding_mask": np.arange(64)[None] < 16}

    def run():
        return model.generate(prompt, stop_token_ids=None)["token_ids"]

    return model, lambda: model.compile(sampler="greedy"), run


def embed(dtype):
    """16 texts of 128 tokens."""
    preset = "hf://sentence-transformers/all-MiniLM-L6-v2"
    model = keras_hub.models.BertBackbone.from_preset(preset, dtype=dtype)
    texts = {"token_ids": TOKENS, "segment_ids": 0 * TOKENS, "padding_mask": 0 * TOKENS + 1}
    return model, model.compile, lambda: model.predict_on_batch(texts)["sequence_output"]


def measure(row):
    job, kind = row.split("_")
    model, compile, run = JOBS[job]("bfloat16" if kind == "bfloat16" else "float32")
    if kind == "int8":
        model.quantize("int8")
    compile()
    times = []
    while len(times) < 3 or sum(times[1:]) < 2:
        start = time.perf_counter()
        result = keras.ops.convert_to_numpy(run())
        times.append(time.perf_counter() - start)
    return {"row": row, "step_s": min(times), "sum": float(abs(result.astype("d")).sum())}


JOBS = {"generate": generate, "embed": embed}
ROWS = [f"{job}_{kind}" for job in JOBS for kind in ("float32", "bfloat16", "int8")]

if __name__ == "__main__":
    for row in sys.argv[1:] or ROWS:
        print(json.dumps(measure(row)), flush=True)
