"""Only the pixels say that a picture is blank, on every way to a caption."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save_file

import limner
from builders import EXAMPLES, caption_cached, write_video


@pytest.fixture(scope="module")
def captioner():
    return limner.load()


def grainy(size, colour, grain):
    pixels = np.random.default_rng(0).normal(colour, grain, (*size[::-1], 3)).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70)
    return Image.open(file)


def house(colour="black", width=2):
    picture = Image.new("RGB", (320, 240), "white")
    draw = ImageDraw.Draw(picture)
    draw.rectangle([100, 110, 220, 200], outline=colour, width=width)
    draw.rectangle([145, 155, 175, 200], outline=colour, width=width)
    draw.line([90, 110, 160, 50, 230, 110], colour, width)
    return picture


def written_on(picture, colour="grey", size=14):
    ImageDraw.Draw(picture).text((20, 30), "One small line", colour, font_size=size)
    return picture


def test_one_colour_is_blank(captioner):
    pictures = [
        *(Image.new("RGB", (300, 200), colour) for colour in ("white", "black", "yellow")),
        Image.new("RGB", (1, 1), "red"),
        Image.new("RGBA", (50, 50)),
        grainy((1240, 1754), (245, 243, 238), 4),
        grainy((640, 480), (6, 6, 6), 4),
    ]
    for caption in captioner.caption_many(pictures, keywords=3):
        assert (caption.text, caption.form, caption.keywords) == ("A blank image.", "blank", ())
        assert caption.support > 0.95


def test_a_picture_with_anything_on_it_is_not_blank(captioner):
    photo = np.asarray(Image.open(EXAMPLES / "photo.jpg"))
    sky = Image.new("RGB", (3000, 2000))
    ImageDraw.Draw(sky).ellipse([2000, 500, 2006, 506], "white")
    pictures = [
        written_on(Image.new("RGB", (2480, 3508), "white")),
        written_on(grainy((1240, 1754), (245, 243, 238), 4)),
        written_on(Image.new("RGBA", (300, 100)), "white", 36),
        Image.linear_gradient("L"),
        sky,
        photo // 25,
        photo // 25 + 200,
    ]
    for at, caption in enumerate(captioner.caption_many(pictures)):
        assert "blank" not in f"{caption.form} {caption.text}", at


def test_a_faint_drawing_is_a_drawing(captioner):
    caption = captioner.caption(house("#ebebeb", 1))
    assert caption.form != "blank"
    assert "drawing of a house" in caption.text


def test_words_about_a_blank_picture_have_no_support(captioner):
    caption = captioner.caption(Image.new("RGB", (300, 200), "yellow"), check=False)
    assert (caption.form, caption.support < 0.05) == ("blank", True)


def test_embeddings_and_the_cache_know_what_is_blank(captioner, tmp_path):
    paths = [tmp_path / "yellow.png", tmp_path / "house.png"]
    Image.new("RGB", (300, 200), "yellow").save(paths[0])
    house("#ebebeb", 1).save(paths[1])
    assert [captioner.caption(captioner.embed(each)).form == "blank" for each in paths] == [True, False]
    assert [each.form == "blank" for each in caption_cached(captioner, paths)] == [True, False]

    for entry in captioner.models.image.encoder.cache_files(paths, 1):
        save_file(load_file(entry), entry)  # Earlier releases stored the features alone.
    for _ in range(2):
        assert [each.form == "blank" for each in caption_cached(captioner, paths)] == [True, False]


def test_a_clip_is_blank_only_if_all_of_it_is(captioner, tmp_path):
    empty = np.full((240, 320, 3), 255, np.uint8)
    blank = write_video(tmp_path / "blank.mp4", [empty * np.uint8([1, 1, 0])] * 16)
    drawn = write_video(tmp_path / "drawn.mp4", [empty] * 12 + [np.asarray(house())] * 4)
    assert captioner.caption(blank).text == "A blank image."
    assert [each.form for each in captioner.caption_segments(blank)] == ["blank"]
    assert captioner.caption(drawn).form != "blank"
