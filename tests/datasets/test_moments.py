"""A caption with a start and an end describes that part of its video."""

import json

import numpy as np
import pytest

import limner
from builders import frame_numbers, numbered_frames, write_video
from limner import MediaError
from limner.datasets import read_dataset
from limner.media.moments import Moment
from limner.media.reader import read_media


def read(folder, content):
    (folder / "captions").write_text(content if isinstance(content, str) else json.dumps(content))
    return read_dataset(folder / "captions")


@pytest.mark.parametrize(
    "content",
    [
        [
            {"video": "v", "description": "x", "times": [[0, 0], [1, 2], [0, 0]]},
            {"video": "v", "description": "y", "times": [[1, 12]]},
        ],
        "video,start_time,end_time,caption\nv,0,5,x\nv,5.0,6.5E+01,y\n",
        "video;Start;End;caption\nv;00:00:00,000;0:05;x\nv;5 s;00:01:05.000;y\n",
        'video,segment,caption\nv,"(0, 5)",x\nv,"[5, 65]",y\n',
        {"v": {"timestamps": [[0, 5], [5, 65]], "sentences": ["x", "y"]}},
        {
            "database": {
                "v": {
                    "annotations": [
                        {"segment": [0, 5], "sentence": "x"},
                        {"segment": [5, 65], "sentence": "y"},
                    ]
                }
            }
        },
    ],
)
def test_each_moment_is_an_item_with_its_span(tmp_path, content):
    dataset = read(tmp_path, content)
    assert [(item.id, item.span, item.captions) for item in dataset.items] == [
        ("v#t=0,5", (0, 5), ("x",)),
        ("v#t=5,65", (5, 65), ("y",)),
    ]
    assert dataset.uncaptioned == ()


def test_the_moments_of_a_video_share_its_split(tmp_path):
    rows = "".join(f"v,{start},{start + 1},x\n" for start in range(50))
    assert len(read(tmp_path, "video,start,end,caption\n" + rows).splits) == 1
    moments = [{"segment": [start, 9], "sentence": "x"} for start in range(2)]
    assert read(tmp_path, {"database": {"v": {"subset": "testing", "annotations": moments}}}).splits == {
        "test": 2
    }


@pytest.mark.parametrize(
    "times",
    ["start,end\nv,x,5,5", "start,end\nv,x,soon,6", "start,end\nv,x,,6", "start_frame,end_frame\nv,x,1,9"],
)
def test_a_caption_whose_times_cannot_be_read_is_left_out(tmp_path, caplog, times):
    heading, row = times.splitlines()
    rows = f"video,caption,{heading}\n{row}\nw,y,,\n{row.replace('v', 'still.jpg')}\n"
    dataset = read(tmp_path, rows)
    assert ([item.id for item in dataset.items], dataset.uncaptioned) == (["w", "still.jpg"], ("v",))
    assert "1 caption with times that are not a start and a later end in seconds, and left out" in caplog.text


@pytest.mark.parametrize("frames", [100, 400])  # The longer clip is read by seeking.
def test_frames_come_from_the_span(tmp_path, frames):
    path = write_video(tmp_path / "v.mp4", numbered_frames(frames))
    assert frame_numbers(read_media(Moment(path, (2, 3.6)), 2).frames) == [60, 80]
    cut_already = Moment(path, (100, 100 + frames / 25))
    assert frame_numbers(read_media(cut_already, 2).frames) == [frames // 4, 3 * frames // 4]
    with pytest.raises(MediaError, match="starts at 100 s, but the video ends"):
        read_media(Moment(path, (100, 101)))


def test_a_model_learns_each_moment_and_results_find_theirs(tmp_path):
    colours = {"red": (255, 0, 0), "blue": (0, 0, 255)}
    frames = [np.full((32, 32, 3), colour, np.uint8) for colour in colours.values() for _ in range(25)]
    write_video(tmp_path / "v.mp4", frames)
    rows = [f"v.mp4,{start},{start + 1},all is {name}" for start, name in enumerate(colours)]
    (table := tmp_path / "train.csv").write_text("\n".join(["video,start,end,caption", *rows]))
    model = limner.train("uat-smoke", table, tmp_path / "run")
    scores = limner.evaluate(table, model, metrics="rouge_l", runtime="torch").scores
    assert scores.captions == {"v.mp4#t=0,1": "all is red", "v.mp4#t=1,2": "all is blue"}

    (results := tmp_path / "results.txt").write_text(
        "\n".join(["path,start,end,caption", *(f"clips/{row}" for row in rows)])
    )
    assert limner.score_file(results, table, "rouge_l")["rouge_l"] == pytest.approx(100)
