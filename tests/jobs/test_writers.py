"""Each format, as the programs that it is meant for read it."""

import csv
import io
import json
import os
import random

import av
import pytest
from pycocotools.coco import COCO

from limner.datasets import read_results
from limner.jobs.records import timestamp
from limner.jobs.writers import CocoWriter, CsvWriter, JsonlWriter, SrtWriter, TextWriter, VttWriter


def record(path, caption, **more):
    return {"path": path, "kind": "image", "caption": caption, "confidence": 0.5, "model": "m"} | more


def test_no_csv_cell_is_a_formula_and_the_reader_gives_the_text_back(tmp_path):
    generator = random.Random(0)
    pieces = [*"=+-@'\",; \t\n|\uff1d", "SUM(A1)", "é"]
    captions = {
        f"{generator.choice('=+-@a')}{number}.jpg": "".join(generator.choices(pieces, k=4)) + "x"
        for number in range(500)
    }
    text = CsvWriter().document(record(*pair) for pair in captions.items())
    rows = list(csv.reader(io.StringIO(text)))
    assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for row in rows for cell in row)
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert read_results(tmp_path / "a.csv") == {path: caption.strip() for path, caption in captions.items()}


@pytest.mark.parametrize("writer", [TextWriter, JsonlWriter, CsvWriter, CocoWriter, VttWriter, SrtWriter])
def test_nothing_written_can_steer_a_terminal(writer):
    awkward = os.fsdecode(b"\x1b]0;title\x07\r\xff") + "\x9b2J\0"
    text = writer().document([record(awkward.replace("\0", ""), awkward, start=0, end=1)])
    assert "title" in text
    assert text.replace("\n", "").replace("\t", "").isprintable()


def test_pycocotools_loads_coco_results(tmp_path):
    paths = [
        "in/COCO_val2014_000000000042.jpg",
        "in/000000000000.png",
        "in/b/000000000042.jpg",
        "in/dog7.jpg",
    ]
    records = [{"path": "in/bad.jpg", "error": "x"}, *(record(path, "un café") for path in paths)]
    (tmp_path / "results.json").write_text(CocoWriter("in").document(records))
    ids = [42, 0, "b/000000000042.jpg", "dog7.jpg"]
    references = COCO()
    references.dataset = {"info": {}, "images": [{"id": each} for each in ids]}
    references.createIndex()
    results = references.loadRes(str(tmp_path / "results.json"))
    assert [(each["image_id"], each["caption"]) for each in results.anns.values()] == [
        (x, "un café") for x in ids
    ]
    assert json.loads(CocoWriter().document([])) == []


@pytest.mark.parametrize(
    ("writer", "marked"),
    [(VttWriter, "<i>a</i> &amp; b --> c"), (SrtWriter, "\uff1ci\uff1ea\uff1c/i\uff1e &amp; b --\uff1e c")],
)
def test_pyav_reads_subtitles_as_the_text_that_was_given(writer, marked):
    records = [
        record("a", "青い空\n\n2\nsea", start=0, end=1.5),
        {"path": "a", "skipped": "confidence below 0.5", "start": 1.5, "end": 2},
        record("a", "<i>a</i> &amp; b --> c", start=59.9996, end=3725.042),
    ]
    with av.open(io.BytesIO(writer().document(records).encode())) as container:
        packets = [packet for packet in container.demux() if packet.size]
        times = [(packet.pts, packet.pts + packet.duration) for packet in packets]
        # FFmpeg decodes to ASS, where markup that it obeyed would show as {\i1}.
        texts = [each.ass.decode().split(",", 8)[-1] for packet in packets for each in packet.decode()]
    assert times == [(0, 1500), (60_000, 3_725_042)]
    assert texts == ["青い空 2 sea", marked]


def test_srt_has_no_style_codes():
    assert not set("{}\\") & set(SrtWriter().document([record("a", r"{\an8}a\Nb", start=0, end=1)]))


def test_a_clock_past_a_day():
    assert timestamp(100 * 3600 + 0.0004) == "100:00:00.000"
