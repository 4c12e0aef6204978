"""No word of a person's is lost, hidden or misplaced."""

import os
import random
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import limner
from builders import COLOUR_CAPTIONS, write_shots
from interruptions import Indexing, run_until
from limner import Library, StaleVersionError, UsageError
from limner.cli import app
from limner.metadata.xmp import Packet
from photos import exif_of, scene, shot, write_film, write_xmp

RED = COLOUR_CAPTIONS["red"]


def crop(picture, share=0.8, at=0.3):
    left, top = (round(side * (1 - share) * at) for side in picture.size)
    return picture.crop((left, top, left + round(picture.width * share), top + round(picture.height * share)))


EDITS = {
    "rating": lambda picture: picture,
    "turn": lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
    "mirror": lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "crop": crop,
    "grey": lambda picture: picture.convert("L"),
    "all": lambda picture: crop(picture.rotate(180).convert("L"), at=1),
}


def edit(path, how, to=None):
    picture = EDITS[how](Image.open(path).convert("RGB"))
    Path(path).unlink()
    picture.save(to or path, quality=92, exif=exif_of(Software=os.urandom(4).hex()))


def caption(library, path):
    return library.get(path)[0].caption


def lost(library):
    return [each.caption for each in library.unattached()]


def described(path):
    return Packet(Path(path).read_bytes()).values("dc:description")


def retype(sidecar, old, new):
    """Edit the description as a photo manager does, which leaves the other fields."""
    Path(sidecar).write_text(Path(sidecar).read_text().replace(f">{old}<", f">{new}<", 1))


@pytest.fixture
def corrected(library):
    for seed in range(3):
        scene(seed).save(f"photos/{seed}.jpg")
    library.add("photos")
    library.correct("photos/0.jpg", "mine")
    return library


@pytest.mark.parametrize("how", EDITS)
def test_a_correction_follows_an_edit_and_a_move(corrected, how):
    edit("photos/0.jpg", how)
    corrected.add("photos")
    assert caption(corrected, "photos/0.jpg") == "mine"
    edit("photos/0.jpg", "rating", to="photos/deep/renamed.jpg")
    corrected.add("photos")
    assert ([hit.path[-11:] for hit in corrected.corrections()], lost(corrected)) == (["renamed.jpg"], [])


def test_it_follows_into_a_folder_that_is_indexed_alone(corrected):
    Path("elsewhere").mkdir()
    edit("photos/0.jpg", "turn", to="elsewhere/new.jpg")
    corrected.add("elsewhere")
    assert [os.path.relpath(hit.path) for hit in corrected.corrections()] == ["elsewhere/new.jpg"]


def test_the_next_picture_of_a_burst_never_gets_it(library):
    wide = scene(0, (176, 120))
    moved = wide.crop((0, 0, 160, 120))
    ImageDraw.Draw(moved).ellipse((60, 40, 80, 70), "white")
    wide.crop((0, 0, 160, 120)).save("photos/first.jpg", exif=exif_of(DateTimeOriginal="2020:01:01 10:00:00"))
    crop(wide.crop((0, 0, 160, 120)), 0.9).save("photos/there.jpg")
    library.add("photos")
    library.correct("photos/first.jpg", "mine")
    Path("photos/there.jpg").replace("photos/first.jpg")
    wide.crop((16, 0, 176, 120)).save("photos/panned.jpg")
    moved.save("photos/moved.jpg")
    noisy = np.asarray(wide)[:, :160] + np.random.default_rng(0).normal(0, 1, (120, 160, 3))
    later = Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))
    later.save("photos/later.jpg", exif=exif_of(DateTimeOriginal="2020:01:01 10:00:01"))
    library.add("photos")
    assert (library.corrections(), lost(library)) == ([], ["mine"])


def test_it_follows_a_file_that_is_renamed_by_its_corrected_date(library):
    scene(0).save("photos/IMG_1.jpg", exif=exif_of(DateTimeOriginal="2000:01:01 00:00:07"))
    library.add("photos")
    library.correct("photos/IMG_1.jpg", "mine")
    Path("photos/IMG_1.jpg").unlink()
    scene(0).save("photos/2019-07-14.jpg", exif=exif_of(DateTimeOriginal="2019:07:14 12:00:00"))
    library.add("photos")
    assert caption(library, "photos/2019-07-14.jpg") == "mine"


def test_an_unattached_correction_is_listed_and_can_be_reattached_discarded_and_restored(corrected, caplog):
    scene(9).save("photos/0.jpg")
    corrected.add("photos")
    [entry] = corrected.unattached()
    assert (entry.caption, Path(entry.path).name, "unattached: mine" in caplog.text) == (
        "mine",
        "0.jpg",
        True,
    )
    assert corrected.unattached_picture(entry.id).startswith(b"\xff\xd8")
    corrected.discard(entry.id)
    assert lost(corrected) == []
    corrected.restore(entry.id)
    corrected.correct("photos/1.jpg", "before")
    corrected.reattach(entry.id, "photos/1.jpg")
    assert (caption(corrected, "photos/1.jpg"), lost(corrected)) == ("mine", [])
    with pytest.raises(UsageError, match="already"):
        corrected.reattach(entry.id, "photos/2.jpg")
    corrected.undo("photos/1.jpg")
    assert (caption(corrected, "photos/1.jpg"), lost(corrected)) == ("before", ["mine"])


def shots_of(library, path):
    return [hit.caption if hit.caption_from == "correction" else None for hit in library.get(path)]


@pytest.mark.parametrize(
    ("first", "expected", "unattached"),
    [
        (30, ["film", "one", None, "three"], []),
        (50, ["film", None, "three"], ["one"]),  # What is left of the first shot is joined to the second.
        (130, [None, "three"], ["film", "one"]),
    ],
)
def test_a_correction_stays_with_its_shot_when_the_film_is_trimmed(library, first, expected, unattached):
    frames = shot(1, 6) + shot(2, 4) + shot(3, 6)
    write_film("photos/film.mp4", frames)
    library.add("photos")
    for text, at in {"film": None, "one": 1, "three": 12}.items():
        library.correct("photos/film.mp4", text, at=at)
    write_film("photos/film.mp4", frames[first:])
    library.add("photos")
    assert (shots_of(library, "photos/film.mp4"), lost(library)) == (expected, unattached)


def test_shots_that_look_the_same_are_not_told_apart_by_guessing(library):
    shots = [("red", 3), ("blue", 5), ("red", 3), ("white", 3)]
    write_shots(Path("photos/film.mov"), *shots)
    library.add("photos")
    library.correct("photos/film.mov", "first red", at=1)
    library.correct("photos/film.mov", "blue", at=4)
    write_shots(Path("photos/film.mov"), *shots[1:])
    library.add("photos")
    assert (shots_of(library, "photos/film.mov"), lost(library)) == (
        [None, "blue", None, None],
        ["first red"],
    )


def test_the_history_only_grows_and_undo_steps_back_through_it(library):
    write_xmp("photos/a.xmp", {"dc:description": "theirs"})
    for text in ("one", "two", ""):
        library.correct("photos/a.png", text)
    seen = [caption(library, "photos/a.png")]
    while library.can_undo("photos/a.png"):
        library.undo("photos/a.png")
        seen.append(caption(library, "photos/a.png"))
    assert seen == ["theirs", "two", "one", "theirs"]
    assert [(each.source, each.caption) for each in reversed(library.history("photos/a.png"))] == [
        ("file", "theirs"),
        *(("correction", text) for text in ("one", "two", "")),
        *(("undo", text) for text in ("two", "one", "")),
    ]
    with pytest.raises(UsageError, match="no change to undo"):
        library.undo("photos/b.png")


def test_a_write_that_is_based_on_an_older_version_is_refused(library):
    first = library.get("photos/a.png")[0].version
    second = library.correct("photos/a.png", "one", version=first)
    library.add("photos")
    third = library.undo("photos/a.png", version=second)
    write_xmp("photos/a.xmp", {"dc:description": "not indexed yet"})
    for version in (first, second, third):
        with pytest.raises(StaleVersionError) as refusal:
            library.correct("photos/a.png", "stale", version=version)
    assert refusal.value.current.caption == "not indexed yet"
    assert "stale" not in [each.caption for each in library.history("photos/a.png")]


@pytest.mark.parametrize("min_support", [None, 1])
@pytest.mark.parametrize("embed", [False, True])
def test_a_correction_that_is_taken_back_leaves_the_xmp_too(library, embed, min_support):
    for text in ("regretted", ""):
        library.correct("photos/a.png", text)
        library.add("photos")
        library.write_xmp(embed=embed, min_support=min_support)
        library.add("photos")
        assert (b"regretted" in Path("photos/a.png" if embed else "photos/a.xmp").read_bytes()) == bool(text)
    assert (caption(library, "photos/a.png"), library.get("photos/a.png")[0].caption_from) == (RED, "model")


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize("newest", ["newer", ""])
def test_a_backup_brings_no_older_correction_back(corrected, embed, newest):
    corrected.write_xmp(embed=embed)
    shutil.copytree("photos", "backup")
    edit("photos/0.jpg", "crop")
    corrected.add("photos")
    corrected.correct("photos/0.jpg", newest)
    corrected.write_xmp(embed=embed)
    shutil.copytree("backup", "photos", copy_function=shutil.copyfile, dirs_exist_ok=True)
    corrected.add("photos")
    assert ([hit.caption for hit in corrected.corrections()], lost(corrected)) == (
        [newest] * bool(newest),
        [],
    )
    assert caption(corrected, "photos/0.jpg") != "mine"


def test_the_newest_words_win_wherever_they_were_written(library):
    def after_indexing():
        library.add("photos")
        return caption(library, "photos/a.png"), library.write_xmp("photos/a.png").outcomes[0].status

    library.correct("photos/a.png", "first")
    assert after_indexing() == ("first", "written")
    retype("photos/a.xmp", "first", "second")
    assert after_indexing() == ("second", "current")
    assert Packet(Path("photos/a.xmp").read_bytes()).descriptions() == ["second"]  # with no stale alt text
    library.correct("photos/a.png", "third")
    Path("photos/a.xmp").write_text(Path("photos/a.xmp").read_text() + "\n")  # as a new rating would
    assert (after_indexing(), described("photos/a.xmp")) == (("third", "blocked"), ["second"])
    library.write_xmp(replace=True)
    assert (after_indexing(), described("photos/a.xmp")) == (("third", "current"), ["third"])
    write_xmp("photos/a.xmp", {"dc:description": "from an old backup"}, modified=1e9)
    assert after_indexing() == ("third", "blocked")
    assert [each.caption for each in library.history("photos/a.png")][:3] == ["third", "second", "first"]


def test_an_older_description_stays_older_when_its_file_is_rated_and_moved(library):
    scene(0).save("photos/0.jpg", exif=exif_of(ImageDescription="older"))
    library.add("photos")
    library.correct("photos/0.jpg", "newer")
    Path("photos/0.jpg").unlink()
    scene(0).save("photos/deep/1.jpg", exif=exif_of(ImageDescription="older", Rating=4))
    library.add("photos")
    assert caption(library, "photos/deep/1.jpg") == "newer"


def test_a_backup_brings_no_older_description_back(library):
    for text in ("first", "second"):
        write_xmp("photos/a.xmp", {"dc:description": text})
        library.add("photos")
    library.correct("photos/a.png", "third")
    write_xmp("photos/a.xmp", {"dc:description": "first"})
    library.add("photos")
    assert caption(library, "photos/a.png") == "third"


def test_a_sidecar_that_outlives_its_picture_does_not_pass_the_correction_on(corrected):
    corrected.write_xmp()
    scene(9).save("photos/0.jpg")
    corrected.add("photos")
    assert (corrected.get("photos/0.jpg")[0].caption_from, lost(corrected)) == ("model", ["mine"])


def test_another_library_reads_a_correction_from_xmp_and_can_take_it_back(corrected, image_model):
    corrected.write_xmp()
    other = Library("other.db")
    other.add("photos", model=image_model)
    other.correct("photos/1.jpg", "mine")
    assert (caption(other, "photos/0.jpg"), other.write_xmp("photos/0.jpg").done) == ("mine", 0)
    other.correct("photos/0.jpg", "")
    other.write_xmp()
    assert "mine" not in (caption(other, "photos/0.jpg"), *described("photos/0.xmp"))


def test_a_copy_that_was_edited_can_have_words_of_its_own(corrected):
    shutil.copy("photos/0.jpg", "photos/copy.jpg")
    corrected.add("photos")
    edit("photos/copy.jpg", "crop")
    corrected.add("photos")
    corrected.correct("photos/copy.jpg", "only the face")
    assert [hit.caption for hit in corrected.corrections()] == ["mine", "only the face"]
    assert [each.caption for each in corrected.history("photos/copy.jpg")] == ["only the face", "mine"]


def test_a_jobs_text_files_are_not_a_persons_until_they_are_edited(library, image_model):
    limner.CaptionJob("photos", model=image_model, format="sidecar", prepend="ohwx").run()
    Path("photos/b.txt").write_text("Zoë's flag")
    Path("photos/deep/c.txt").write_text(COLOUR_CAPTIONS["black"])  # as from a job on another computer
    for suffix in (".png", ".txt"):
        Path(f"photos/a{suffix}").rename(f"photos/moved{suffix}")
    library.add("photos")
    assert [hit.caption_from for hit in library.browse()] == ["file", "model", "model"]


class Archive:
    """Pictures and a film that a person edits, moves, copies, restores and corrects at random.

    Each correction starts with the name of its picture or its shot.
    """

    def __init__(self, library, seed):
        self.library, self.random, self.count = library, random.Random(seed), 0
        self.pictures, self.backups, self.newest = {}, [], {}
        Path("work/deep").mkdir(parents=True)
        for number in range(4):
            scene(10 * seed + number).save(path := self.new_path())
            self.pictures[path] = f"picture-{number}"
        self.frames = [(f"shot-{at}", each) for at in range(4) for each in shot(10 * seed + 5 + at, 4)]
        self.film = self.new_path(".mp4")
        self.trim(0, None)

    def new_path(self, suffix=".jpg"):
        self.count += 1
        return f"work/{self.random.choice(['', 'deep/'])}{self.count}{suffix}"

    def trim(self, first, last):
        self.frames = self.frames[first:last]
        write_film(self.film, [pixels for _, pixels in self.frames])

    def change_files(self):
        path, other = self.random.sample(sorted(self.pictures), 2)
        self.backups.append((path, self.pictures[path], Path(path).read_bytes()))
        match self.random.choice(["edit", "edit", "edit away", "move", "copy", "restore", "swap", "trim"]):
            case "edit":
                edit(path, self.random.choice(list(EDITS)))
            case "edit away":
                edit(path, self.random.choice(list(EDITS)), to := self.new_path())
                self.pictures[to] = self.pictures.pop(path)
            case "move":
                self.pictures[str(Path(path).rename(self.new_path()))] = self.pictures.pop(path)
            case "copy":
                self.pictures[shutil.copy(path, self.new_path())] = self.pictures[path]
            case "restore":
                path, self.pictures[path], content = self.random.choice(self.backups)
                Path(path).write_bytes(content)
            case "swap":
                Path(other).replace(path)
                Path(other).write_bytes(self.backups[-1][2])
                self.pictures[path], self.pictures[other] = self.pictures[other], self.pictures[path]
            case "trim" if len(self.frames) > 80:
                Path(self.film).unlink()
                self.film = self.random.choice([self.film, self.new_path(".mp4")])
                self.trim(self.random.randint(0, 35), -self.random.randint(1, 15))

    def subject_of(self, hit):
        if hit.start is None:
            return self.pictures[os.path.relpath(hit.path)]
        return self.frames[int(5 * (hit.start + hit.end))][0]

    def correct(self):
        """Copies may come to have words of their own, so a subject's newest are a set."""
        hit = self.random.choice(
            [*(self.library.get(path)[0] for path in self.pictures), *self.library.get(self.film)[1:]]
        )
        self.count += 1
        text = (
            ""
            if hit.caption_from == "correction" and self.random.random() < 0.3
            else f"{self.subject_of(hit)} {self.count}"
        )
        self.library.correct(hit.path, text, at=hit.start and (hit.start + hit.end) / 2, version=hit.version)
        still_shown = {each.caption for each in self.library.corrections()}
        self.newest = {words for words in self.newest if words != hit.caption or words in still_shown} | {
            text
        } - {""}

    def check(self):
        shown, unattached = self.library.corrections(), self.library.unattached()
        assert [hit for hit in shown if hit.caption.split()[0] != self.subject_of(hit)] == []
        assert not [hit for hit in self.library.browse() if hit.caption_from == "file"]
        past = {line.caption for path in self.pictures for line in self.library.history(path)}
        standing = {each.caption for each in (*shown, *unattached)}
        assert standing <= set(self.newest) <= standing | past
        return len(shown), len(unattached)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LIMNER_TEST_SEEDS", 2))))
def test_whatever_is_done_each_correction_is_on_its_own_subject_or_is_listed(library, image_model, seed):
    archive = Archive(Library("archive.db"), seed)
    run, kills, counts = Indexing("archive.db", "work", str(image_model)), [], []
    run.run()
    for turn in range(6):
        for _ in range(3):
            archive.correct()
        if archive.random.random() < 0.5:
            archive.library.write_xmp(embed=archive.random.random() < 0.5, full_names=True)
        for _ in range(4):
            archive.change_files()
        if turn in (1, 3):
            code = ("indexing.py",) if turn == 1 else ("following.py",)
            kills.append(run_until(run, archive.random.randint(30, 90), code)[1])
            archive.change_files()
        assert not run.run().failed
        counts.append(archive.check())
    assert -signal.SIGKILL in kills
    shown, unattached = np.sum(counts, axis=0)
    assert shown > 2 * unattached  # To list them all would be safe, and of no use.


def test_the_commands(corrected, capsys):
    def run(*arguments):
        with suppress(SystemExit):
            app.main([*arguments, "--library", "library.db"], standalone_mode=False)
        return [line.split("\t") for line in capsys.readouterr().out.splitlines()]

    run("correct", "photos/0.jpg", "better")
    run("correct", "photos/0.jpg", "--undo")
    history = [line[1:] for line in run("correct", "photos/0.jpg", "--history")]
    assert history == [["undo", "mine"], ["correction", "better"], ["correction", "mine"]]
    run("index", "--forget", "photos/0.jpg")
    [[number, path, _, words, *_]] = run("correct", "--unattached")
    assert (Path(path).name, words) == ("0.jpg", "mine")
    run("correct", "photos/1.jpg", "--reattach", number)
    assert [(Path(line[0]).name, line[3]) for line in run("search", "--checked")] == [("1.jpg", "mine")]
    for wrong in (
        [],
        ["photos/1.jpg"],
        ["photos/1.jpg", "x", "--undo"],
        ["photos/1.jpg", "x", "--if-version", "1"],
    ):
        with pytest.raises(UsageError):
            run("correct", *wrong)
