import base64
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from public_records import ENTRIES, PUBLIC

import stoker.tf as tf

ROOT = Path(__file__).parents[3]
STOKER = ROOT / "build/dev/bin/stoker"


def stoker(*words, code=0, program=STOKER, **options):
    done = subprocess.run([program, *map(str, words)], capture_output=True, timeout=60, **options)
    assert done.returncode == code, done.stderr
    return (done.stdout or done.stderr).decode()


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_inspect_agrees_with_the_manifest_and_its_spec_parses_the_file(entry):
    path = PUBLIC / entry["file"]
    report = json.loads(stoker("inspect", "--json", path))
    assert (report["records"], report["bytes"]) == (entry["record_count"], entry["payload_bytes"])
    if entry["kind"] not in ("Example", "SequenceExample"):
        assert report["other_records"] == report["records"]
        return
    features = entry.get("features", entry.get("context", {}))
    assert set(report["features"]) == set(features)
    assert set(report["feature_lists"]) == set(entry.get("feature_lists", {}))
    for key, facts in features.items():
        assert report["features"][key]["max_length"] == facts["max_length"]
        assert report["features"][key]["records"] == facts["records_present"] - facts.get(
            "no_kind", 0
        )
    if not features:
        return
    assert stoker("inspect", path).endswith(report["spec"])
    records = list(tf.data.TFRecordDataset(path).as_numpy_iterator())
    # In a SequenceExample, TensorFlow's FixedLenFeature refuses a Feature with no list.
    has_nulls = "context" in entry and any(facts["no_kind"] for facts in features.values())
    for module in [tf] if has_nulls else [tf, pytest.importorskip("tensorflow")]:
        spec = {"tf": module}
        exec(report["spec"], spec)
        if "features" in spec:
            parsed = module.io.parse_example(records, spec["features"])
        else:
            both = spec["context_features"], spec["sequence_features"]
            parsed = module.io.parse_sequence_example(records, *both)[0]
        assert set(parsed) == {key for key, facts in features.items() if facts["max_length"]}


def test_head_gives_every_value_back(tmp_path):
    floats = np.array([[0.1, 1e-45, 3.4028235e38, 16777216, -0.0, np.inf, np.nan]], np.float32)
    texts = ['é"\\\n\x1b'.encode(), *(b"\xff" * size for size in (1, 2, 3, 81))]
    tf.io.write_examples(tmp_path / "file", {"f": floats, "i": [[-(2**63), 7]], "t": [texts]})
    row = json.loads(stoker("head", tmp_path / "file"))
    assert np.array(list(map(float, row["f"])), np.float32).tobytes() == floats.tobytes()
    assert row["i"] == [-(2**63), 7]
    assert [row["t"][0].encode(), *(base64.b64decode(t["base64"]) for t in row["t"][1:])] == texts
    assert json.loads(stoker("head", "--brief", tmp_path / "file"))["t"][-1] == {"bytes": 81}


def test_head_counts_over_files_patterns_pipes_and_stores(tmp_path, store):
    paths = tf.io.write_examples(
        tmp_path / "a [1] é", {"n": np.arange(12)}, shards=3, compression="GZIP"
    )
    store.objects["bucket/file"] = content = Path(paths[0]).read_bytes()

    def numbers(*words, **options):
        return [json.loads(line)["n"][0] for line in stoker("head", *words, **options).splitlines()]

    assert numbers(tmp_path / "a*") == list(range(10))
    assert numbers("--all", *paths) == list(range(12))
    assert numbers(paths[2], "-n5", "-", input=content) == [8, 9, 10, 11, 0]
    assert numbers("--records=2", "gs://bucket/f*") == [0, 1]


@pytest.mark.parametrize("command", ["head", "inspect", "verify", "bench", "explain", "run"])
def test_no_command_shows_the_secrets_of_a_url(store, command):
    url = store.url.replace("//", "//user:hunter2@") + "/file?signature=hunter2"
    told = stoker(command, url, code=1)
    assert f"{store.url}/file" in told
    assert "hunter2" not in told


def test_keys_and_names_stay_text(tmp_path):
    keys = ['a"]}\nimport os', "\x1b[2J", "é\\\u2028", "😀"]
    (path,) = tf.io.write_examples(tmp_path / "x\x1b\n", {key: [1] for key in keys})
    report = stoker("inspect", path)
    spec = {"tf": tf}
    exec(report[report.index("features = ") :], spec)
    assert set(spec["features"]) == set(keys)
    Path(path).write_bytes(b"?")
    for printed in (report, stoker("verify", path, code=1), stoker("head", path, code=1)):
        assert "\x1b" not in printed
    assert json.loads(stoker("verify", "--json", path, code=1))["files"][0]["path"] == path


def test_no_character_turns_or_hides_what_is_printed(tmp_path):
    unseen = "\u202e\u202a\u2066\u2069\u200e\u200f\u061c\u200b\ufeff\u0085\x1b"
    (path,) = tf.io.write_examples(tmp_path / f"a{unseen}", {f"k{unseen}": [f"é{unseen}"]})
    assert json.loads(stoker("head", path)) == {f"k{unseen}": [f"é{unseen}"]}
    printed = [stoker("head", path), stoker("inspect", path), stoker("verify", "--json", path)]
    printed.append(stoker("head", f"{path}-absent", code=1))
    assert not set(unseen) & set("".join(printed))


def test_inspect_sets_aside_what_no_spec_can_parse(tmp_path):
    tf.io.write_examples(tmp_path / "a", {"mixed": [1], "sometimes": [[1.0, 2.0]], "any": [[1]]})
    tf.io.write_examples(tmp_path / "b", {"mixed": [1.5], "any": [[1, 2]]})
    assert stoker("inspect", tmp_path / "?").splitlines()[-4:-1] == [
        '    "any": tf.io.VarLenFeature(tf.int64),',
        '    # "mixed" has several types',
        '    "sometimes": tf.io.FixedLenFeature([2], tf.float32, default_value=[0.0] * 2),',
    ]
    assert stoker("inspect", "-n", 1, tmp_path / "?").startswith("The first 1 record in")


def test_verify_reports_every_fault(tmp_path, framed):
    content = bytearray(framed([b"aaaa"] * 4))
    (tmp_path / "good").write_bytes(content)
    content[13] ^= 1
    (tmp_path / "bad").write_bytes(content[:-1])
    assert stoker("verify", "good", cwd=tmp_path).endswith("no faults\n")
    assert "max_record_bytes is 3" in stoker(
        "verify", "--max-record-bytes=3", "good", code=1, cwd=tmp_path
    )
    report = json.loads(stoker("verify", "--json", "bad", "absent", "good", code=1, cwd=tmp_path))
    assert (report["records"], report["faults"]) == (6, 3)
    assert [[fault.split(": ")[1] for fault in file["faults"]] for file in report["files"]] == [
        ["record 0 at byte 0", "record 3 at byte 60"],
        ["cannot open"],
        [],
    ]


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(store, framed):
    store.objects["file"], store.latency = framed([b"x"]), 0.2
    words = [STOKER, "verify", *[f"{store.url}/file"] * 3]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as piped:
        screen, terminal = pty.openpty()
        subprocess.run(words, stderr=terminal, check=True, timeout=60)
        shown = os.read(screen, 4096)
        os.close(screen)
        os.close(terminal)
        assert not piped.stderr.read()
    assert b"##] 100%  3 records" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_bench_reads_and_parses(tmp_path):
    tf.io.write_examples(tmp_path / "set", {"x": np.ones((500, 3)), "t": ["a"] * 500}, shards=2)
    report = json.loads(stoker("bench", "--json", "--shuffle", 9, "-b", 7, tmp_path / "set*"))
    assert (report["records"], report["parsed_features"]) == (500, 2)
    assert min(report["read"]["records_per_s"], report["parse"]["bytes_per_s"]) > 0


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ([], 2, "inspect"),
        (["--help"], 0, "verify"),
        (["help", "head"], 0, "--brief"),
        (["bench", "x", "-h"], 0, "--epochs N"),
        (["--version"], 0, "stoker 0."),
        (["inpsect"], 2, "did you mean inspect?"),
        (["head", "--jsno", "x"], 2, "did you mean --json?"),
        (["head"], 2, "needs FILE"),
        (["head", "x", "-n"], 2, "needs a value"),
        (["head", "-n", "-1", "x"], 2, "whole number"),
        (["head", "--max-record-bytes", "9999999999999G", "x"], 2, "a size such as"),
        (["bench", "--batch", "0", "x"], 2, "--batch must be"),
        (["inspect", "--", "--absent"], 1, "--absent: cannot open"),
        (["inspect", "absent*"], 1, "no files match absent*"),
    ],
)
def test_command_lines(words, code, message):
    assert message in stoker(*words, code=code)


def test_the_c_example(tmp_path):
    example = ROOT / "build/dev/mean_feature"
    tf.io.write_examples(tmp_path / "set", {"x": np.arange(3000.0)}, shards=3, compression="ZLIB")
    assert stoker("x", tmp_path / "set*", program=example) == "3000 records, mean 1499.5\n"
    assert "record 0 at byte 0: parse_example" in stoker(
        "y", tmp_path / "set*", program=example, code=1
    )
