"""Seeded damage to what jobs read back, and seeded awkward text in what they write."""

import io
import json
import random

import av
import pytest

from limner import MediaError, UsageError
from limner.jobs.corrections import read_records
from limner.jobs.writers import SrtWriter, VttWriter
from limner.metadata import xmp

PIECES = [
    *"<>&\"'{}\\\n\r\t\0 1é犬",
    "-->",
    "]]>",
    "&amp;",
    "<rdf:li>",
    "</rdf:Alt>",
    "\n\n",
    "\u2028",
    "NOTE",
]


def awkward_text(generator):
    return "x" + "".join(generator.choices(PIECES, k=generator.randint(0, 6))) + "y"


def damaged(content, generator):
    start = generator.randrange(len(content))
    end = start + generator.choice([0, 1, 10, len(content)])
    return content[:start] + generator.choice(["", *PIECES]).encode() + content[end:]


def test_a_damaged_xmp_sidecar_is_refused_or_takes_the_description():
    generator, whole, outcomes = random.Random(0), xmp.with_description(b"", xmp.Wording("old")), set()
    for _ in range(2000):
        sidecar = damaged(whole, generator)
        try:
            xmp.Packet(sidecar).descriptions()
        except MediaError:
            outcomes.add("refused")
            continue
        assert (
            xmp.Packet(xmp.with_description(sidecar, xmp.Wording("new"))).descriptions().count("new") == 2
        ), sidecar
        outcomes.add("written")
    assert outcomes == {"refused", "written"}


def test_any_caption_stays_text_in_xmp():
    generator = random.Random(0)
    for _ in range(500):
        caption = awkward_text(generator)
        spelled = caption.replace("\0", "\\x00").replace("\r", "\\r")
        assert xmp.Packet(xmp.with_description(b"", xmp.Wording(caption))).descriptions() == [spelled] * 2


@pytest.mark.parametrize("writer", [VttWriter, SrtWriter])
def test_any_caption_is_one_cue(writer):
    generator = random.Random(0)
    records = [{"caption": awkward_text(generator), "start": at, "end": at + 1} for at in range(500)]
    with av.open(io.BytesIO(writer().document(records).encode())) as container:
        cues = [(packet.pts, bytes(packet).strip()) for packet in container.demux() if packet.size]
    assert [(start, text[:1], text[-1:]) for start, text in cues] == [
        (1000 * at, b"x", b"y") for at in range(500)
    ]


def test_a_damaged_output_loses_no_line_in_silence(tmp_path, caplog):
    generator, path = random.Random(0), tmp_path / "out.jsonl"
    whole = "".join(json.dumps({"path": f"{at}.jpg", "caption": "a dog"}) + "\n" for at in range(3)).encode()
    for _ in range(1000):
        caplog.clear()
        path.write_bytes(content := damaged(whole, generator))
        try:
            records = list(read_records(path))
        except UsageError as error:
            assert ", line " in str(error)
        else:
            lines = [line for line in content.split(b"\n") if line.strip()]
            assert len(records) + len(caplog.records) == len(lines), content
