"""What 0.1.0 stored in the middle of a random order finishes its pass as it would have."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
import random_samples as samples
from random_samples import build, read

import stoker

EXPECTED = json.loads((samples.FOLDER / "expected.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples.FOLDER, tmp_path / "at"))
    samples.write_inputs()


@pytest.mark.parametrize("name", samples.PIPELINES)
def test_an_iterator_finishes_its_pass_also_if_it_is_saved_again(name):
    for seeding in samples.SEEDINGS:
        state, rest = EXPECTED[f"{name} {seeding}"]
        first, second = iter(build(name, seeding)), iter(build(name, seeding))
        first.set_state(bytes.fromhex(state))
        start = read(first, 3)
        second.set_state(first.get_state())
        assert start + read(second) == rest, seeding


@pytest.mark.parametrize("name", ["fixed", "cache"])
def test_an_order_that_was_frozen_stays_so_in_later_epochs(name):
    dataset = build(name, "none")
    iterator = iter(dataset)
    state, rest = EXPECTED[f"{name} none"]
    iterator.set_state(bytes.fromhex(state))
    later = read(dataset)
    assert sorted(later) == sorted(2 * list(range(40)))
    assert (later[-len(rest) :] == rest) == (name == "fixed")


def test_an_infeed_finishes_its_pass():
    for seeding in samples.SEEDINGS:
        state, rest = EXPECTED[f"infeed {seeding}"]
        with stoker.InfeedQueue(build("repeat", seeding)) as infeed:
            infeed.set_state(bytes.fromhex(state))
            assert [int(infeed.dequeue()) for _ in rest] == rest


def test_a_checkpoint_finishes_its_pass():
    command = samples.FOLDER.parents[2] / "build/dev/bin/stoker"
    assert samples.run_step(command, 30) == EXPECTED["step"]


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("gone", [1, 5])
def test_a_cache_is_served_if_its_source_is_gone(seed, gone):
    dataset = samples.cached(seed)
    for path in itertools.islice(Path().glob("lines-?"), gone):
        path.unlink()
    assert read(dataset) == EXPECTED[f"cached {seed}"]


def test_a_cache_that_may_be_stale_is_built_again_and_kept():
    before = {path: path.read_bytes() for path in Path().glob("*.stoker-cache")}
    Path("lines-0").write_text("999\n")
    assert sorted(read(samples.cached(None))) == [*range(12, 60), 999]
    assert read(samples.generated()) == EXPECTED["generated"]
    assert all(path.read_bytes() == content for path, content in before.items())
    assert len(list(Path().glob("*.stoker-cache"))) == len(before) + 2
