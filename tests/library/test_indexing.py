import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import limner
from builders import COLOUR_CAPTIONS, Shuffler, paint, write_shots, write_video
from interruptions import Indexing, run_until
from limner import DataError, JobError, Library, MediaError, UsageError
from limner.encoder.images import ImageEncoder

RED, BLUE, BLACK, WHITE = (COLOUR_CAPTIONS[each] for each in ("red", "blue", "black", "white"))
AT_FIRST = {"photos/a.png": RED, "photos/b.png": BLUE, "photos/deep/c.png": BLACK}


@pytest.fixture
def embedded(monkeypatch):
    """Gives the path of each item that goes through the encoder."""
    paths, embed = [], ImageEncoder.embed
    monkeypatch.setattr(
        ImageEncoder,
        "embed",
        lambda self, clips: paths.extend(each.path for each in clips) or embed(self, clips),
    )
    return paths


def test_a_short_shot_costs_the_encoder_fewer_frames(library, video_model, monkeypatch):
    distinct, embed = [], ImageEncoder.embed

    def counting(self, clips):
        distinct.extend(len(np.unique(each.pixels, axis=0)) for each in clips)
        return embed(self, clips)

    monkeypatch.setattr(ImageEncoder, "embed", counting)
    stripe = np.zeros((32, 256, 3), np.uint8)
    stripe[:, :32] = 255
    pan = [np.roll(stripe, 2 * step, axis=1) for step in range(110)]
    film = write_video(Path("film.mp4"), pan[:55] + [255 - each for each in pan])
    Library("films.db").add(film, model=video_model)
    assert distinct == [1, 2, 4]  # The last are for the caption of the whole.


def test_a_second_run_embeds_only_new_content(library, held, embedded):
    assert str(library.add("photos/")) == "0 indexed, 0 recognised, 3 unchanged, 0 removed, 0 failed"
    library.correct("photos/a.png", "my flag")
    Path("photos/a.png").rename("photos/deep/moved.png")
    shutil.copy("photos/b.png", "photos/copy.png")
    paint({"photos/b.png": "white"})
    Path("photos/deep/c.png").unlink()
    assert library.add(["photos", "photos/deep"]).indexed == 1
    assert embedded == [str(Path("photos/b.png").absolute())]
    assert held() == {"photos/deep/moved.png": "my flag", "photos/copy.png": BLUE, "photos/b.png": WHITE}


def test_a_folder_that_was_moved_is_found_under_its_new_name_alone(library, held, embedded):
    Path("photos").rename("archive")
    assert library.add("archive").recognised == 3
    assert (held(), embedded) == (
        {path.replace("photos", "archive"): text for path, text in AT_FIRST.items()},
        [],
    )


@pytest.mark.parametrize("leaves_a_folder", [False, True])
def test_an_unplugged_drive_erases_nothing(library, held, caplog, leaves_a_folder):
    Path("photos").rename("away")
    if leaves_a_folder:
        Path("photos").mkdir()
    assert library.add("photos").removed == 0
    assert held() == AT_FIRST
    assert "3 files cannot be reached, and stay" in caplog.text


@pytest.fixture
def drive(library):
    Path("photos/drive").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", "photos/drive"]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield Path("photos/drive")
    subprocess.run(["umount", "--lazy", "photos/drive"], capture_output=True, check=False)


def test_a_drive_below_an_indexed_folder_may_be_unplugged_too(library, held, drive):
    paint({drive / "d.png": "white"})
    library.add("photos")
    subprocess.run(["umount", drive], check=True)
    Path("photos/a.png").unlink()
    assert library.add("photos").removed == 1
    assert held()["photos/drive/d.png"] == WHITE


def test_a_full_disk_stops_the_run_and_loses_nothing_that_was_saved(library, drive):
    small = Library(shutil.copy("library.db", drive))
    with (drive / ".filler").open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))
    paint({"photos/new.png": "white"})
    with pytest.raises(JobError, match="disk is full"):
        small.add("photos")
    assert len(small.search("any")) == 3
    (drive / ".filler").unlink()
    assert (small.add("photos").indexed, small.get("photos/new.png")[0].caption) == (1, WHITE)


@pytest.mark.parametrize("seed", range(3))
def test_after_any_shuffling_and_kills_each_file_has_its_own_caption_and_correction(
    library, image_model, seed
):
    files, corrections = Shuffler("work", seed), {}
    run = Indexing("shuffled.db", "work", str(image_model))
    steps, _ = run_until(run)
    opened, killed = Library("shuffled.db"), 0
    for _ in range(6):
        path, (number, _) = files.random.choice(sorted(files.contents.items()))
        corrections[number] = f"mine, {number}"
        opened.correct(path, corrections[number])
        for _ in range(3):
            files.step()
        if killed < 2:
            killed += run_until(run, files.random.randint(1, steps // 2))[1] == -signal.SIGKILL
        assert not run.run().failed
        assert {os.path.relpath(hit.path): hit.caption for hit in opened.search("any", 100)} == {
            path: corrections.get(number, COLOUR_CAPTIONS[colour])
            for path, (number, colour) in files.contents.items()
        }
    assert killed
    assert {each.caption for each in (*opened.corrections(), *opened.unattached())} == {*corrections.values()}


def test_a_correction_follows_an_edit_that_leaves_the_picture_as_it_was(library, held, caplog):
    for name in "ab":
        library.correct(f"photos/{name}.png", f"my {name}")
    Image.open("photos/a.png").save("photos/a.png", dpi=(300, 300))
    paint({"photos/b.png": "white"})
    with pytest.raises(MediaError, match="changed since it was indexed"):
        library.correct("photos/b.png", "the new one")
    library.add("photos")
    assert held() == AT_FIRST | {"photos/a.png": "my a", "photos/b.png": WHITE}
    assert "a correction is unattached: my b" in caplog.text


def test_another_encoder_embeds_everything_again_and_loses_no_correction(
    library, held, image_model, embedded
):
    write_shots(Path("photos/film.mov"), ("red", 2), ("blue", 2))
    library.add("photos")
    library.correct("photos/a.png", "my flag")
    library.correct("photos/film.mov", "my sea", at=3)
    before = held()
    config = shutil.copytree(image_model, "other") + "/config.json"
    settings = json.loads(Path(config).read_bytes())
    settings["backbone"]["preprocessing"]["resample"] = "bilinear"
    Path(config).write_text(json.dumps(settings))
    assert library.add("photos/deep", model="other").indexed == 4
    assert held() == before
    assert [each.caption for each in library.get("photos/film.mov")[1:]] == [RED, "my sea"]
    assert library.add("photos").unchanged == 4  # It remembers the model.


def test_a_bad_file_and_one_that_crashes_its_decoder_fail_alone(library, held, crashing_decoder):
    Path("photos/b.png").write_text("junk")
    added = paint({"photos/crash.png": "lime", os.fsdecode(b"photos/z\xff.png"): "white"})
    failed = {Path(error.path).name: error.cause for error in library.add(["photos", "nowhere"]).failed}
    assert failed.pop("crash.png").startswith("it crashed the decoder")
    assert failed == {"b.png": "not an image or a video", "nowhere": "no such file or folder"}
    assert held().keys() == (AT_FIRST | added).keys() - {"photos/b.png", "photos/crash.png"}


def test_a_search_sees_each_batch_while_another_library_object_indexes(library, monkeypatch):
    for number in range(20):
        Image.new("RGB", (8, 8), (number, 0, 9)).save(f"photos/{number}.png")
    seen, embed = [], ImageEncoder.embed
    monkeypatch.setattr(
        ImageEncoder, "embed", lambda *given: seen.append(len(library.search("any", 100))) or embed(*given)
    )
    Library("library.db").add("photos")
    assert seen == [3, 11, 19]


def test_excluded_files_leave_and_pruning_erases_them(library, held, embedded):
    library.correct("photos/a.png", "my flag")
    library.add("photos", exclude=["deep", "a.*"])
    assert (held(), library.prune()) == ({"photos/b.png": BLUE}, 2)
    assert RED.encode() not in Path("library.db").read_bytes()
    library.add("photos")
    assert (held(), len(embedded)) == (AT_FIRST | {"photos/a.png": "my flag"}, 2)


def test_a_file_that_is_no_library_is_refused_and_left_alone(library):
    with closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE mine (x)")
    with closing(sqlite3.connect("library.db")) as database:
        database.execute("PRAGMA user_version = 99")
    for name, message in {
        "other.db": "another program's",
        "photos/a.png": "not a library",
        "library.db": "upgrade",
    }.items():
        before = Path(name).read_bytes()
        with pytest.raises(DataError, match=message):
            Library(name).add("photos")
        assert Path(name).read_bytes() == before
    with pytest.raises(DataError, match="no such library"):
        Library("missing.db").search("any")


def test_a_model_without_a_text_tower_is_refused(library, clips):
    keys = {"backbone.frozen": False, "train.max_steps": 1, "decoding.max_tokens": 2}
    with pytest.raises(UsageError, match="frozen SigLIP"):
        library.add("photos", model=limner.train("uat-smoke", clips[0], "run", overrides=keys))


@pytest.mark.parametrize("shots", [[("red", 1), ("blue", 0.5)], [("red", 2), ("black", 2), ("white", 3)]])
def test_a_whole_video_has_the_caption_that_captioning_gives_it(library, video_model, shots):
    film = write_shots(Path("film.mov"), *shots)
    (films := Library("films.db")).add(film, model=video_model)
    assert films.get(film)[0].caption == limner.load(video_model).caption(film).text
