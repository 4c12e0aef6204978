"""Subtitles as people have them: their names, encodings, formats and styling, in files and in videos."""

import av
import pytest

from limner.errors import MediaError
from limner.jobs.writers import SrtWriter, VttWriter
from limner.speech.cues import spoken_lines
from limner.speech.lines import Line
from limner.speech.own_captions import follows_shots, reads_like_captions
from limner.speech.subtitle_names import SubtitleFolder
from limner.speech.subtitles import read_file, read_tracks
from talkies import write_film

SRT = """1
00:00:01,500 --> 00:00:03,000
The key is under
the mat.

2
00:01:04,000 --> 00:01:06,250
Tom & Jerry are 21
"""
SAID = [Line(1.5, 3, "The key is under the mat."), Line(64, 66.25, "Tom & Jerry are 21")]
VTT = """WEBVTT - A title
Kind: captions

STYLE
::cue { color: red }

NOTE nobody says this

first
00:01.500 --> 00:03.000 align:start line:0%
<v Ann>The <c.loud>key</c> is<00:00:02.000> under
the&nbsp;mat.

NOTE
nor this

silent
00:10.000 --> 00:11.000

second
01:04.000 --> 01:06.250
Tom &amp; Jerry are <ruby>21<rt>twenty-one</rt></ruby>
"""
ASS = r"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Default,Arial,20

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:01:04.00,0:01:06.25,Default,,0,0,0,,Tom & Jerry{a translator's note} are\h21
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,nobody says this
Dialogue: 0,0:00:01.50,0:00:03.00,Default,Ann,0,0,0,,{\an8\i1}The {\k20}key is under\Nthe mat.
Dialogue: 1,0:00:01.50,0:00:03.00,Default,Ann,0,0,0,,{\blur3}The key is under\Nthe mat.
Dialogue: 0,0:00:09.00,0:00:10.00,Default,,0,0,0,,{\p1}m 0 0 l 100 0 100 100{\p0}
"""


@pytest.fixture
def said(tmp_path):
    def read(content, name="film.srt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return spoken_lines(read_file(tmp_path / name, tmp_path / "film.mp4").cues)

    return read


def srt(*cues):
    return "\n".join(
        f"{number}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )


@pytest.mark.parametrize(
    "content",
    [
        SRT,
        VTT,
        ASS,
        SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n", "\n\n"),
        VTT.replace("\n", "\r\n"),
        SRT.replace("\n\n", "\n"),
        SRT.replace("\n", "  \n"),
        SRT.replace("1\n", "", 1).replace("\n2\n", "\n"),
        SRT.replace(",", "."),
        SRT.replace(",", ":"),
        SRT.replace("00:00:01,500 --> 00:00:03,000", "0:0:1,5->0:0:3 X1:40 X2:600"),
        SRT.replace("\n2\n", "\n\ufeff1\n"),  # two files, joined
        "My film\n\n" + SRT + "\0\0\0",
        "WEBVTT\n\n" + SRT,
        SRT.replace("The key", '{\\an8}<font color="#ff0">The</font> <I>key</I>').replace("\nthe", "<br>the"),
        SRT.replace("The key", "[door slams]\n- (whispers) ♪ The key"),
        *(SRT.encode(each) for each in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ASS.encode("utf-16"),
        "0:00:01.500,0:00:03.000\nThe key is under the mat.\n\n0:01:04.000,0:01:06.250\nTom & Jerry are 21\n",
        "<SAMI><BODY>\n<SYNC Start=1500><P>The key is under<br>the mat.\n<SYNC Start=3000><P>&nbsp;\n"
        "<SYNC Start=64000><P>Tom &amp; Jerry are 21\n<SYNC Start=66250><P>&nbsp;\n</BODY></SAMI>",
        "{1}{1}20\n{30}{60}{y:i}The key is under|the mat.\n{1280}{1325}Tom & Jerry are 21\n",
    ],
    ids=lambda _: "",
)
def test_every_way_of_saving_gives_the_same_lines(said, content):
    assert said(content) == SAID


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Où est le café? Déjà vu."),
        ("cp1252", "Die Brücke führt über den Fluß."),
        ("cp1252", "Não há ninguém na estação."),
        ("cp1252", "Perché è così lontano?"),
        ("utf-8", "A café."),
        ("cp1252", "A naïve résumé."),
        (
            "cp1250",
            "Kde je starý maják? Ukaž mi cestu, prosím tě. Přijdeš zítra večer? Děkuji, už musím běžet.",
        ),
        ("cp1251", "Где находится старый маяк?"),
        ("cp1253", "Πού είναι ο παλιός φάρος;"),  # noqa: RUF001
        ("cp1254", "Işıkları söndür, çocuğum. Yarın sabah erken kalkacağız, değil mi?"),  # noqa: RUF001
        ("cp1256", "أين المنارة القديمة؟"),
        ("shift_jis", "古い灯台はどこですか。"),
        ("gbk", "那座旧灯塔在哪里。"),
        ("big5", "那座舊燈塔在哪裡。"),
        ("cp949", "오래된 등대는 어디에 있습니까?"),
    ],
)
def test_old_encodings_are_read(said, encoding, text):
    assert said(srt((1, 2, text)).encode(encoding)) == [Line(1, 2, text)]


def test_marks_that_are_no_tags_stay(said):
    text = "So 3 < 5 and 7 > 2, go --> there at 10:30 (I think)"
    assert said(srt((1, 2, text))) == [Line(1, 2, text)]


def test_rolling_captions_give_each_word_once(said):
    youtube = """WEBVTT

00:00:01.000 --> 00:00:02.990 align:start position:0%
\x20
today<00:00:01.400><c> we</c><00:00:01.800><c> bake</c>

00:00:02.990 --> 00:00:03.000 align:start position:0%
today we bake
\x20

00:00:03.000 --> 00:00:05.000 align:start position:0%
today we bake
sourdough<00:00:03.600><c> bread</c>
"""
    assert said(youtube) == [Line(1, 3, "today we bake"), Line(3, 5, "sourdough bread")]
    live = srt((1, 2, ">> GOOD"), (2, 3, ">> GOOD EVENING"), (3, 4, ">> GOOD EVENING ALL\nAND WELCOME"))
    assert said(live) == [Line(1, 4, "GOOD EVENING ALL"), Line(3, 4, "AND WELCOME")]
    assert len(said(srt((1, 2, "Hello?"), (5, 6, "Hello?")))) == 2


@pytest.mark.parametrize(
    "content",
    [
        "",
        "WEBVTT\n\n",
        b"\0\0\x01\xba" + bytes(range(256)),
        srt((1, 2, "[music]"), (3, 4, "♪ ♪")),
        srt(
            (0, 1, "HOME(149.0251,-20.2532) 2017.08.05 14:11:51\nGPS(149.0251,-20.2533,16) ISO:100 Fnum:F2.2")
        ),
        srt(
            (0, 1, '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2023-07-01 10:15:30.123\n[iso: 100]</font>')
        ),
        srt((0, 1, "31.12.2004 23:59:58"), (1, 2, "31.12.2004 23:59:59")),
    ],
    ids=lambda _: "",
)
def test_pictures_sounds_and_a_cameras_readings_are_no_speech(said, content):
    assert said(content) == []


def test_a_damaged_cue_costs_only_itself(tmp_path):
    (path := tmp_path / "film.srt").write_text(SRT.replace("\n2\n", "\n2\n00:0x:09 --> 00:\nLost.\n\n3\n"))
    track = read_file(path, tmp_path / "film.mp4")
    assert (spoken_lines(track.cues), track.damaged) == (SAID, 1)


@pytest.mark.parametrize(
    "content", ["<html>Not found</html>", bytes(range(256)), "ffconcat version 1.0\nfile a"]
)
def test_a_file_that_is_no_subtitles_says_so(said, content):
    with pytest.raises(MediaError, match="no subtitles that Limner can read"):
        said(content)


def test_a_huge_file_is_refused(said, monkeypatch):
    monkeypatch.setenv("LIMNER_MAX_SUBTITLES_MIB", "1")
    with pytest.raises(MediaError, match="LIMNER_MAX_SUBTITLES_MIB"):
        said(b" " * 2**21)


@pytest.mark.parametrize(
    ("container", "name", "content", "clock"),
    [
        ("mkv", "a.srt", SRT, 0),
        ("mkv", "a.srt", SRT, 600),
        ("mkv", "a.ass", ASS, 0),
        ("mkv", "a.vtt", "WEBVTT\n\n" + SRT.replace(",", ".").replace("&", "&amp;"), 0),
        ("mp4", "a.srt", SRT, 0),
        ("mov", "a.srt", SRT, 0),
    ],
    ids=lambda each: str(each)[:5],
)
def test_text_tracks_are_read_on_the_players_clock(tmp_path, container, name, content, clock):
    (tmp_path / name).write_text(content)
    film = write_film(
        tmp_path / f"film.{container}", [("red", 70)], subtitles=[tmp_path / name] * 2, clock=clock
    )
    with film.open("rb") as file:
        tracks = read_tracks(file)
    assert [(spoken_lines(each.cues), each.is_partial) for each in tracks] == [(SAID, False)] * 2


def test_a_track_of_pictures_is_passed_over(tmp_path):
    (tmp_path / "a.srt").write_text(SRT)
    film = write_film(tmp_path / "film.mkv", [("red", 70)], subtitles=[tmp_path / "a.srt"] * 2, forced=True)
    film.write_bytes(film.read_bytes().replace(b"S_TEXT/UTF8", b"S_HDMV/PGS\0", 1))
    with av.open(str(film)) as container, film.open("rb") as file:
        assert container.streams.subtitles[0].codec_context.name == "pgssub"
        [track] = read_tracks(file)
    assert (spoken_lines(track.cues), track.is_partial) == (SAID, True)


def test_each_file_goes_to_its_own_video(tmp_path):
    owned = {
        "film.mp4": "film.srt film.en.vtt FILM.pt-BR.forced.SRT film_en.srt film.mp4.ass Subs/film.de.srt "
        "Subs/film/2_English.srt film-(English).srt",
        "film.2.mp4": "film.2.srt film.2.en.srt",
        "film2.mkv": "film2.es-419.sbv",
        "2019.07.mov": "2019.07.srt",
        "caf\xe9[1].mp4": "cafe\u0301[1].srt",
    }
    strays = "film_two.srt films.srt 2019.07.14.srt ._film.srt film.txt Subs/English.srt"
    for name in " ".join([*owned, *owned.values(), strays]).split():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    folder = SubtitleFolder(tmp_path)
    for video, names in owned.items():
        assert folder.files_of(tmp_path / video) == sorted(tmp_path / each for each in names.split())
    for video in list(owned)[1:]:
        (tmp_path / video).rename(tmp_path / f"{video}.jpg")
    assert tmp_path / "Subs/English.srt" in SubtitleFolder(tmp_path).files_of(tmp_path / "film.mp4")


SHOTS = [
    Line(0, 4.2, "A cat on a rug. cat rug"),
    Line(4.2, 9.04, "Rex on a beach. dog sand"),
    Line(9.04, 12, "Ice."),
]


def is_ours(cues):
    return follows_shots(cues, SHOTS) and reads_like_captions(cues, SHOTS)


@pytest.mark.parametrize("writer", [SrtWriter, VttWriter])
@pytest.mark.parametrize(
    "cues",
    [
        SHOTS,
        [(0, 4.2, "A man is talking."), (4.2, 9.04, "Someone is playing a game."), (9.04, 12, "Cartoon.")],
        [(0, 12, "there is a woman talking about a recipe")],  # --raw, and a long --min-segment
        [(0, 2.1, "Two cats."), (2.1, 7, "A dog."), (7, 12.04, "Water.")],  # other lengths
        [(0, 4.2, "Cat."), (9.04, 12, "Ice.")],  # --min-support left one out
    ],
)
def test_limners_own_captions_are_recognised(tmp_path, writer, cues):
    records = [{"start": start, "end": end, "caption": text} for start, end, text, *_ in cues]
    (tmp_path / "film.srt").write_text(writer().document(records))
    assert is_ours(read_file(tmp_path / "film.srt", tmp_path / "film.mp4").cues)


@pytest.mark.parametrize(
    "cues",
    [
        [(1, 3.5, "A fox crosses the ice."), (6, 8, "A second one follows.")],
        [
            (0, 4.2, "Welcome to the harbour."),
            (4.2, 9.04, "The ferry leaves at noon."),
            (9.04, 12, "A pity."),
        ],
        [(0, 12, "A stitch in time saves nine.")],
        [(0, 12, "A cat ate my homework.")],
        [(0, 12, "Der Schlüssel liegt unter der Matte.")],
    ],
)
def test_real_subtitles_are_not_taken_for_them(cues):
    assert not is_ours([Line(*each) for each in cues])
