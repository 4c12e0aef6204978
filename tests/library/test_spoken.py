"""Searching what is said, from end to end."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import limner
from builders import EXAMPLES, run_limner, run_slim
from limner.errors import UsageError
from limner.library import transcribing
from limner.library.database import connect
from limner.library.quotes import find_spoken
from limner.library.spoken import HEARD, Video, add_lines, add_track
from limner.speech.lines import Line
from limner.speech.whisper import Transcript, Whisper, Word
from talkies import mix, needs_espeak, speak, write_film

SHOTS = [("red", 20), ("blue", 20)]


def subtitle(path, *cues):
    Path(path).write_text(
        "\n".join(
            f"{n}\n0:00:{a:06.3f} --> 0:00:{b:06.3f}\n{text}\n" for n, (a, b, text) in enumerate(cues, 1)
        )
    )
    return path


def said(library, path="photos/film.mp4"):
    return [each.text for each in library.transcript(path)]


def matches(library, query):
    with connect(library.path) as database:
        return list(find_spoken(database, query).values())


@pytest.fixture
def film(library):
    return write_film("photos/film.mp4", SHOTS)


def test_two_words_find_their_moment(library, film):
    subtitle(
        "photos/film.en.srt", (3, 5, "Good morning."), (31.5, 33, "The key is under"), (33, 34, "the mat.")
    )
    assert "1 subtitled" in str(library.add("photos"))
    record = library.search("mat key")[0].to_record()
    assert (record["start"], record["end"], record["said"]) == (31.5, 34, "The key is under the mat.")
    assert record["is_good"]
    assert not any(hit.said for hit in library.search("mat key", kind="image"))


def test_subtitles_follow_their_files_without_embedding_again(library, film):
    library.add("photos")
    subtitle("photos/film.srt", (1, 2, "First words."))
    assert (library.add("photos").indexed, said(library)) == (0, ["First words."])
    assert library.add("photos").subtitled == 0
    subtitle("photos/film.srt", (1, 2, "Second thoughts."))
    shutil.copy(film, "photos/deep/copy.mp4")
    library.add("photos")
    assert (said(library), said(library, "photos/deep/copy.mp4")) == (["Second thoughts."], [])
    assert not matches(library, "first words")

    Path("photos").rename("unplugged")
    Path("photos").mkdir()
    library.add("photos")
    assert matches(library, "second thoughts")
    Path("unplugged").rename("photos")
    Path("photos/film.srt").unlink()
    library.add("photos")
    assert not matches(library, "second thoughts")


def test_a_broken_file_is_named_once_and_the_rest_is_read(library, caplog):
    write_film("photos/film.mkv", SHOTS, subtitles=[subtitle("inner.srt", (1, 2, "From inside."))])
    Path("photos/film.de.srt").write_bytes(bytes(range(256)))
    Path("photos/film.fr.srt").mkdir()
    frames = [Image.new("RGB", (9, 9), each) for each in ("red", "blue")]
    frames[0].save("photos/moving.gif", save_all=True, append_images=frames[1:], duration=500)
    assert not library.add("photos").failed + library.add("photos").failed
    assert said(library, "photos/film.mkv") == ["From inside."]
    named = [each.getMessage().partition(": ")[0] for each in caplog.records if ".srt" in each.getMessage()]
    assert [Path(each).name for each in named] == ["film.de.srt", "film.fr.srt"]


def test_limners_own_subtitles_are_left_out_whatever_the_model_writes(library, film, image_model):
    limner.CaptionJob(["photos"], model=image_model, format="vtt").run()
    limner.CaptionJob([film], model=image_model, output="photos/film.en.srt").run()
    assert "-->" in Path("photos/film.vtt").read_text()
    assert library.add("photos").subtitled == 0
    subtitle("photos/film.vtt", (1, 2, "Now a person's."))
    library.add("photos")
    assert said(library) == ["Now a person's."]


def test_a_query_leads_only_if_it_looks_like_a_quotation(library, film):
    subtitle(
        "photos/film.srt",
        (1, 2, "My dog hates this beach."),
        (6, 7, "We keep 25 goats and eleven hens."),
        (11, 12, "To be, or not to be?"),
        (16, 17, "鍵は古い灯台の下です。"),
        (21, 22, "Die Goethestraße ist gesperrt."),
        (26, 27, "Bring the ladder."),
        (31, 32, "It is in the attic."),
    )
    library.add("photos")
    leading = {
        "beach dogs": 1,
        "twenty-five goats": 6,
        "11 hens": 6,
        "to be or not to be": 11,
        "古い灯台": 16,
        "GOETHESTRASSE gesperrt": 21,
        '"ladder" bring*': 26,
    }
    for query, start in leading.items():
        assert [(each.said.start, each.leads) for each in matches(library, query)] == [(start, True)], query
    for query, share in {"a dog on a beach": 1, "dog": 1, "ladder attic": 0.5, "dog leash": 0.5}.items():
        assert [(each.share, each.leads) for each in matches(library, query)] == [(share, False)], query
    assert not matches(library, "volcano") + matches(library, "the") + matches(library, "?")


def test_heard_words_have_their_own_times_and_may_be_misspelled(library, film):
    library.add("photos")
    text = "They sold the farm and then they all moved to a light house near Galway."
    with connect(library.path) as database:
        video = Video(*database.execute("SELECT id, content, path FROM files ORDER BY id DESC").fetchone())
        times = tuple(10 + 0.5 * place for place in range(15))
        add_lines(database, add_track(database, video, HEARD, "model"), [Line(10, 18, text, times)])
    assert [matches(library, each)[0].said.start for each in ("farm sold", "Galway")] == [10, 15]
    assert [matches(library, f"{each} Galway")[0].share for each in ("lighthouse", "windmill")] == [1, 0.5]
    lifted = [matches(library, each)[0].may_be_misheard for each in ("windmill farm", "sheep on his farm")]
    assert lifted == [True, False]


@pytest.fixture
def windows(monkeypatch):
    """Whisper only numbers its windows. Append None, and it is interrupted after the next."""
    given = []

    def transcribe(self, samples, languages):
        if None in given[:-1]:
            given.remove(None)
            raise KeyboardInterrupt
        given.append(len(samples))
        return Transcript([Word(0.5, len(samples) / 16_000 - 0.5, f" Window{len(given)}", 1)], 0)

    monkeypatch.setattr(Whisper, "__init__", lambda *_: None)
    monkeypatch.setattr(Whisper, "transcribe", transcribe)
    return given


@needs_espeak
def test_listening_resumes_and_is_not_repeated(library, windows):
    speech = speak("This goes on and on without any pause at all " * 6)
    write_film("photos/film.mp4", SHOTS, mix(70, {2: speech, 40: speech}))
    library.add("photos")
    windows.append(None)
    with pytest.raises(KeyboardInterrupt):
        library.add("photos", listen=True)
    assert len(said(library)) == 1
    summary = library.add("photos", listen=True)
    assert (summary.indexed, summary.transcribed, len(windows)) == (0, 1, 2)
    assert [round(each.start) for each in library.transcript("photos/film.mp4")] == [2, 40]

    Path("photos/film.mp4").rename("photos/moved.mp4")
    assert library.add("photos", listen=True).transcribed == 0
    assert library.add("photos", listen_model="openai/whisper-small").transcribed == 1
    assert library.add("photos", listen=True).transcribed == 0
    assert said(library, "photos/moved.mp4") == ["Window3", "Window4"]


@needs_espeak
def test_only_videos_without_full_subtitles_are_heard_and_broken_sound_is_no_failure(
    library, windows, caplog
):
    sound = mix(6, {1: speak("Here is something to hear.")})
    for name, colour in {"full": "red", "forced": "blue", "broken": "lime"}.items():
        write_film(f"photos/{name}.mkv", [(colour, 6)], sound)
    write_film("photos/second.mkv", [("red", 6)], 0 * sound, sound)
    write_film("photos/mute.mkv", [("red", 6)])
    (broken := Path("photos/broken.mkv")).write_bytes(broken.read_bytes().replace(b"A_AAC", b"A_AC3"))
    subtitle("photos/full.srt", (1, 2, "Written."))
    subtitle("photos/forced.en.forced.srt", (1, 2, "A sign."))
    assert not library.add("photos", listen=True).failed + library.add("photos", listen=True).failed
    starts = {name: said(library, f"photos/{name}.mkv")[0][:6] for name in ("full", "forced", "second")}
    assert starts == {"full": "Writte", "forced": "Window", "second": "Window"}
    assert (len(windows), caplog.text.count("sound is damaged"), library.count()) == (2, 1, 8)


def test_without_the_extra_nothing_is_indexed(tmp_path, monkeypatch):
    monkeypatch.setattr(transcribing, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"limner\S*\[listen\]"):
        limner.Library(tmp_path / "a.db").add(EXAMPLES, listen=True)
    assert not (tmp_path / "a.db").exists()


@needs_espeak
def test_the_commands_find_speech_and_still_find_pictures_without_pytorch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "photo.jpg", "cat.jpg")
    sounds = {2: speak("I have never liked your cat."), 27: speak("The train leaves in the morning.")}
    write_film("film.mp4", SHOTS, mix(40, sounds))
    Whisper("openai/whisper-base")  # It downloads what the commands need, as does the next line.
    limner.fetch(text=True)
    assert run_limner("caption", "film.mp4", "--output", "film.srt").returncode == 0
    shutil.rmtree(".film.srt.limner")
    done = run_slim("index", ".", "--listen", "--library", "a.db")
    assert (done.returncode, "1 transcribed" in done.stderr) == (0, True), done.stderr
    found = run_slim("search", "morning train", "--library", "a.db", "--format", "jsonl").stdout
    hit = json.loads(found.splitlines()[0])
    assert (hit["start"], "morning" in hit["said"]) == (pytest.approx(27, abs=1), True)
    assert [Path(each.path).name for each in limner.Library("a.db").search("a cat")] == [
        "cat.jpg",
        "film.mp4",
    ]
