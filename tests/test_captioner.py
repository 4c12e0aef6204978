import io
import itertools
import subprocess

import numpy as np
import pytest
from PIL import Image

import limner
from builders import caption_cached, write_video
from limner import MediaError, UsageError


@pytest.fixture(scope="module")
def captioner(image_model):
    return limner.load(image_model)


@pytest.fixture
def red(images):
    return images[0] / "train/red.png"


def test_a_path_bytes_a_pil_image_and_an_array_give_one_caption(captioner, red, image_model):
    caption = captioner.caption(red)
    assert (str(caption), caption.kind, caption.path, caption.model) == (
        "a red square",
        "image",
        str(red),
        str(image_model),
    )
    assert 0.5 < caption.confidence <= 1
    for source in (
        str(red),
        red.read_bytes(),
        Image.open(red),
        np.asarray(Image.open(red)),
        io.BytesIO(red.read_bytes()),
    ):
        assert captioner.caption(source).confidence == caption.confidence


@pytest.mark.parametrize("size", [(1, 1), (20_000, 50)])
def test_a_single_pixel_and_a_panorama_are_captioned(captioner, size):
    assert captioner.caption(Image.new("RGB", size, "red")).text == "a red square"


def test_caption_many_is_lazy(captioner, red):
    endless = itertools.count()
    captions = captioner.caption_many((red for _ in endless), batch_size=3)
    assert [caption.text for caption in itertools.islice(captions, 4)] == ["a red square"] * 4
    assert next(endless) == 9  # two batches, and one read ahead


def test_batches_that_overlap_on_many_cores_give_the_same_captions_in_order(captioner, images, monkeypatch):
    paths = [*images[1]] * 5
    expected = list(captioner.caption_many(iter(paths), batch_size=2))
    monkeypatch.setattr("limner.batches.usable_cores", lambda: 8)
    assert list(captioner.caption_many(paths, batch_size=2)) == expected
    assert [each.text for each in expected] == [*images[1].values()] * 5


def test_an_array_that_its_owner_reuses_is_read_before_it_changes(captioner):
    def frames(buffer=np.zeros((8, 8, 3), np.uint8)):  # noqa: B008
        for colour in [(255, 0, 0), (0, 0, 255)] * 4:
            buffer[:] = colour
            yield buffer

    assert [caption.text for caption in captioner.caption_many(frames())] == [
        "a red square",
        "青い空と海",
    ] * 4


def test_a_caption_depends_on_neither_its_batch_nor_the_cache(video_model, images, clips):
    captioner, paths = limner.load(video_model), [*images[1], *clips[1]][::-1]
    alone = [captioner.caption(path) for path in paths]
    for together in (
        list(captioner.caption_many(paths, batch_size=99)),
        list(caption_cached(captioner, paths)),
    ):
        assert [(each.path, each.kind, each.text) for each in together] == [
            (x.path, x.kind, x.text) for x in alone
        ]
        assert [each.confidence for each in together] == pytest.approx(
            [each.confidence for each in alone], abs=1e-3
        )


def test_a_bad_file_raises_at_its_turn_or_takes_its_place(captioner, red):
    captions = captioner.caption_many([red, "gone.jpg", red])
    assert next(captions).text == "a red square"
    with pytest.raises(MediaError, match=r"gone\.jpg: no such file"):
        next(captions)
    results = list(captioner.caption_many([red, b"junk", red], errors="yield"))
    assert [type(result) for result in results] == [limner.Caption, MediaError, limner.Caption]


def test_an_image_model_reads_the_middle_frame_of_a_video_and_warns(captioner, tmp_path, caplog):
    frames = [
        np.array(Image.new("RGB", (32, 32), colour)) for colour in ["blue"] * 4 + ["red"] + ["blue"] * 4
    ]
    caption = captioner.caption(write_video(tmp_path / "a.mov", frames, codec="png", pix_fmt="rgb24"))
    assert (caption.text, caption.kind) == ("a red square", "video")
    assert "middle frame" in caplog.text


def test_a_video_model_reads_an_image_as_a_still_clip(video_model, red, tmp_path):
    clip = write_video(tmp_path / "a.mov", [np.array(Image.open(red))] * 6, codec="png", pix_fmt="rgb24")
    still, moving = limner.load(video_model).caption_many([red, clip])
    assert (still.kind, still.text, still.confidence) == (
        "image",
        moving.text,
        pytest.approx(moving.confidence),
    )


def test_an_embedding_is_captioned_without_running_the_backbone_again(video_model, clips, monkeypatch):
    captioner, paths = limner.load(video_model), list(clips[1])
    embeddings = [captioner.embed(path) for path in paths]
    expected = [captioner.caption(path, limner.CaptionOptions(sample=True, count=2)) for path in paths]
    assert np.linalg.norm(embeddings[0].vector) == pytest.approx(1)
    monkeypatch.setattr("limner.runtime.onnx_runtime.OnnxImageTower.__call__", lambda *_: 1 / 0)
    assert [
        captioner.caption(each, limner.CaptionOptions(sample=True, count=2)) for each in embeddings
    ] == expected
    assert [each.text for each in captioner.caption_many(embeddings)] == list(clips[1].values())


def test_an_embedding_that_another_model_cannot_read_is_refused(captioner, video_model, clips, red):
    with pytest.raises(UsageError, match="another backbone"):
        limner.load("mfeam").caption(captioner.embed(red))
    with pytest.raises(UsageError, match="number of frames"):
        captioner.caption(limner.load(video_model).embed(next(iter(clips[1]))))


def test_open_files_are_read_whole_and_left_open(video_model, clips):
    captioner, (path, text) = limner.load(video_model), next(iter(clips[1].items()))
    with path.open("rb") as file:
        assert [each.text for each in captioner.caption_many([file, file])] == [text, text]
        assert not file.closed
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        assert captioner.caption(pipe.stdout).text == text
    with path.open() as file, pytest.raises(UsageError, match="a binary file"):
        captioner.caption(file)


def test_wrong_calls(captioner, red, image_model):
    with pytest.raises(UsageError, match="beam must be"):
        captioner.caption(red, beam=0)
    with pytest.raises(UsageError, match="use caption for one"):
        captioner.caption_many(str(red))
    with pytest.raises(UsageError, match="device 'abacus' is not available"):
        limner.load(image_model, device="abacus").caption(red)
