import shutil
from dataclasses import replace

import pytest
from PIL import Image

from builders import numbered_frames, write_video
from limner import MediaError
from limner.config import Preprocessing
from limner.environment import Engine
from limner.loading.models import image_encoder
from limner.networks.pretrained import describe_backbone
from limner.store.feature_cache import read_features

pytestmark = pytest.mark.usefixtures("empty_cache")


def cache(paths, frames=1, **changes):
    """The entries, and how many pictures went through the backbone."""
    config = describe_backbone("tiny-random").model_copy(update=changes)
    encoder, seen = image_encoder(config, Engine("cpu", "torch", "fp32")), []

    def counting_tower(pictures):
        seen.append(len(pictures))
        return encoder.tower(pictures)

    return list(replace(encoder, tower=counting_tower).cache_files(paths, frames)), sum(seen)


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (9, 9), "red").save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_the_backbone_runs_once_for_each_content(photo):
    copy = shutil.copy(photo, photo.with_name("copy.png"))
    [first, second], pictures = cache([photo, copy])
    assert (first, pictures) == (second, 1)
    assert cache([photo.rename(photo.with_name("moved.png"))], frames=8) == ([first], 0)
    Image.new("RGB", (9, 9), "blue").save(copy)
    assert cache([copy])[1] == 1


@pytest.mark.parametrize(
    "change", [{"revision": "2"}, {"grid": 2}, {"preprocessing": Preprocessing(size=16)}]
)
def test_another_backbone_or_preprocessing_is_another_entry(photo, change):
    cache([photo])
    assert cache([photo], **change)[1] == 1


def test_a_clip_keeps_all_three_features_for_each_frame_count(tmp_path):
    clip = write_video(tmp_path / "a.mp4", numbered_frames(9))
    for frames in (3, 5):
        [entry], pictures = cache([clip], frames)
        shapes = {
            name: values.shape for name, values in read_features(entry, ["pooled", "mean", "grid"]).items()
        }
        assert (pictures, shapes) == (
            frames,
            {"pooled": (frames, 32), "mean": (frames, 32), "grid": (frames, 16, 32)},
        )


def test_identical_frames_are_encoded_once(tmp_path):
    [entry], pictures = cache([write_video(tmp_path / "a.mp4", numbered_frames(2))], frames=8)
    pooled = read_features(entry, ["pooled"])["pooled"]
    assert (pictures, [(row == pooled[0]).all() for row in pooled]) == (2, [True] * 4 + [False] * 4)


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_a_torn_entry_is_computed_again(photo, kept):
    [entry], _ = cache([photo])
    whole = entry.read_bytes()
    entry.write_bytes(whole[:kept])
    assert cache([photo]) == ([entry], 1)
    assert entry.read_bytes() == whole


def test_a_bad_file_keeps_its_place_and_the_rest_go_on(photo):
    photo.with_name("bad.jpg").write_text("junk")
    entries, _ = cache([photo.with_name("gone.jpg"), photo, photo.with_name("bad.jpg")])
    assert [isinstance(entry, MediaError) for entry in entries] == [True, False, True]
