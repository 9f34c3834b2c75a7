"""`stoker report`, on profiles whose times are made up."""

import random
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from profiles import MS, STOKER, Site, construct, report, run_report

HOSTILE = "<script>document.title='hit'</script><img src=x onerror=alert(1)>\"&amp;é"


def job(reading=10, parsing=10, waiting=0, copy=0, compute=100, depth=0, name="map(parse)"):
    """Milliseconds of a second. The program's own time includes its waiting."""
    return [
        Site("stage", 0, "TFRecordDataset", "records", 1000, reading * MS, 10**6),
        Site("stage", 1, name, "map", 1000, parsing * MS, 10**6),
        Site("queue", 2, "elements prefetched", "", 100, 0, 100 * depth, 4),
        Site("wait", 0, "StreamCopyBegin", ns=waiting * MS),
        Site("copy", 0, "StreamCopyMid", "float32", 100, copy * MS, 10**9),
        Site(
            "program", 0, "step", "", 100, (compute + waiting) * MS, waiting * MS, 0, 0, 1000 * MS
        ),
        Site("step", 6, "loop", "model.py:3:1", 100, 10 * MS, bytes=500_000, live_bytes=700),
        Site("step", 6, name, "model.py:9:1", 100, 80 * MS, flops=20_000_000, live_bytes=900),
    ]


@pytest.mark.parametrize(
    ("times", "bound", "remedy"),
    [
        ({"waiting": 800, "reading": 700}, "reading", "cache() after TFRecordDataset"),
        ({"waiting": 800, "parsing": 700}, "parsing", "cache() after map(parse)"),
        ({"waiting": 800, "reading": 700, "depth": 3}, "reading", "Raise the prefetch depth"),
        ({"copy": 800}, "copy", "Send uint8"),
        ({"compute": 950, "parsing": 900}, "compute", "model.py:9:1"),
        ({}, "host", "steps_per_execution"),
    ],
)
def test_verdict_and_first_remedy(tmp_path, times, bound, remedy):
    construct(tmp_path, job(**times))
    found = report(tmp_path)
    assert found["bound"] == bound
    assert remedy in found["remedies"][0]
    assert run_report(tmp_path).startswith(f"{found['verdict']}\n  - {found['remedies'][0]}\n")


def test_io_tiles_are_advised_only_where_they_can_help(tmp_path):
    def advised(made, **facts):
        return "I/O tiles" in str(report(construct(tmp_path, made, **facts))["remedies"])

    assert advised(job(waiting=550, parsing=500, compute=400))
    assert advised(job(waiting=900, parsing=900), io_tiles=1)
    assert not advised(job(waiting=900, parsing=900))
    assert not advised(job(waiting=550, parsing=500, compute=400), cores=1)


def test_figures(tmp_path):
    found = report(construct(tmp_path, job(waiting=200, copy=50, compute=700)))
    assert found["seconds"] == {"waiting": 0.2, "copy": 0.05, "compute": 0.7, "host": 0.05}
    assert [step["roofline"] for step in found["steps"]] == [0.25, 0.5]
    assert found["peak_bytes"] == 900
    assert report(construct(tmp_path, []))["bound"] == "nothing"


def test_bad_input(tmp_path):
    assert "has no .profile file" in run_report(tmp_path, code=1)
    assert "No such file" in run_report(tmp_path / "absent", code=1)
    path = construct(tmp_path, job(copy=800))
    whole = path.read_text()
    assert "no program named 'x'" in run_report(path, "--program", "x", code=1)
    assert "would replace" in run_report(path, "-o", path, code=1)
    for text, message in [
        ("", "not a Stoker profile"),
        ("SQLite format 3\0", "not a Stoker profile"),
        (whole.replace("profile\t1", "profile\t2"), "a newer Stoker"),
        (whole.replace("span\t2\t", "span\t99\t"), "line 16 is damaged"),
        (whole[: whole.index("model.py")], "cut off"),
    ]:
        path.write_text(text)
        assert message in run_report(path, code=1)
    path.write_text(whole[:-12].replace("lane\t", "novelty\t1\nlane\t"))
    found = report(path)
    assert found["bound"] == "copy"
    assert "cut off" in found["notes"][0]


def test_any_numbers_give_a_report_or_an_error(tmp_path):
    path = construct(tmp_path, job(waiting=500))
    fields = path.read_text().split("\t")
    numbers = [index for index, field in enumerate(fields) if field.isdigit()]
    choose = random.Random(0)
    for _ in range(40):
        changed = list(fields)
        for index in choose.sample(numbers, 3):
            changed[index] = str(choose.choice([0, 1, 7, 2**59, 2**63, -1]))
        path.write_text("\t".join(changed))
        assert subprocess.run([STOKER, "report", path], capture_output=True).returncode in (0, 1)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.ids, self.texts = [], [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        assert not {"src", "href", "onerror"} & set(dict(attributes))

    def handle_data(self, text):
        self.texts.append(text)


def check_page(markup, verdict):
    page = Page(markup)
    assert not {"script", "img", "link"} & set(page.tags)
    assert page.ids == ["timeline", "roofline", "memory"]
    assert page.tags.index("h1") < page.tags.index("li") < page.tags.index("svg")
    assert {verdict, HOSTILE, "Stoker report"} <= set(page.texts)


@pytest.fixture
def hostile_report(tmp_path):
    return report(construct(tmp_path, job(waiting=800, parsing=700, name=HOSTILE)))


def test_a_page_that_cannot_be_written_leaves_the_older_one(hostile_report):
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]
    page = Path(hostile_report["page"])
    before = page.read_bytes(), sorted(page.parent.iterdir())
    done = subprocess.run([*limited, STOKER, "report", page.parent], capture_output=True)
    assert (done.returncode, b"cannot write" in done.stderr) == (1, True)
    assert (page.read_bytes(), sorted(page.parent.iterdir())) == before


def test_names_stay_text_in_the_page(hostile_report):
    assert HOSTILE in hostile_report["verdict"]
    with open(hostile_report["page"]) as page:
        check_page(page.read(), hostile_report["verdict"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(hostile_report, tmp_path):
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
    words = [
        f"--user-data-dir={tmp_path}/browser",
        "--dump-dom",
        f"file://{hostile_report['page']}",
    ]
    done = subprocess.run([*browser, *offline, *words], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    check_page(done.stdout.decode(), hostile_report["verdict"])


def test_steps_rank_by_what_they_could_give_back_and_layers_count_as_one(tmp_path):
    near_its_roof = Site("step", 6, "product", "model.py:1:1", 100, 300 * MS, flops=294_000_000)
    layers = [Site("step", 6, "gather", "model.py:2:1", 100, 30 * MS) for _ in range(10)]
    found = report(construct(tmp_path, [*job(compute=900)[:6], near_its_roof, *layers]))
    assert [(step["name"], step["repeats"]) for step in found["steps"]] == [
        ("gather", 10),
        ("product", 1),
    ]
    assert found["steps"][1]["roofline"] == 0.98
    assert "gather at model.py:2:1" in found["remedies"][0]
    assert "or more cores" not in str(found["remedies"])
    assert "wait for each other" in found["notes"][0]


def test_numbered_layers_count_as_one_but_lines_do_not(tmp_path):
    sources = ["model.dense", "model.dense_1", "model.dense_12", "a.py:1:1 in x", "a.py:2:1 in x"]
    steps = [Site("step", 6, "product", source, 100, 30 * MS) for source in sources]
    found = report(construct(tmp_path, [*job(compute=900)[:6], *steps]))
    assert [step["repeats"] for step in found["steps"]] == [3, 1, 1]


def test_stolen_tiles(tmp_path):
    found = report(construct(tmp_path, job(compute=900), stolen_ns=3200 * MS))
    assert "stolen tiles: they wait for their cores 40%" in found["verdict"]
    assert "taskset" in found["remedies"][0]
