import io
import socket
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from builders import frame_numbers, numbered_frames, write_video
from limner import MediaError
from limner.media import videos
from limner.media.reader import read_media
from limner.media.walk import find_media

EVEN_OF_40 = [2, 7, 12, 17, 22, 27, 32, 37]


def sampled(path, count=8):
    media = read_media(path, count)
    assert media.kind == "video"
    return frame_numbers(media.frames)


def remux(source, target, change=lambda index, packet: packet):
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for index, packet in enumerate(each for each in reader.demux(video=0) if each.size):
            packet.stream = stream
            if change(index, packet):
                writer.mux(packet)
    return target


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mkv", "libx264", "yuv420p10le"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.mov", "mjpeg", "yuvj420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.mpg", "mpeg2video", "yuv420p"),
        ("a.flv", "flv", "yuv420p"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("no timestamps.h264", "libx264", "yuv420p"),
        ("a.hevc", "libx265", "yuv420p"),
        ("a.m2v", "mpeg2video", "yuv420p"),
        ("a.m2ts", "libx264", "yuv420p"),
        ("a.ivf", "libvpx", "yuv420p"),
        ("a.y4m", "rawvideo", "yuv420p"),
    ],
)
def test_frames_are_spread_evenly_whatever_the_container_or_the_name(tmp_path, name, codec, pix_fmt):
    path = write_video(tmp_path / name, numbered_frames(40), codec=codec, pix_fmt=pix_fmt)
    assert sampled(path.read_bytes()) == EVEN_OF_40
    assert list(find_media(tmp_path)) == [path]
    path = path.rename(tmp_path / "no extension")
    if codec != "wmv2":  # A WMV starts just as an audio file of its family does.
        assert list(find_media(tmp_path)) == [path]
    path = path.rename(tmp_path / "wrong.psd")
    assert sampled(path) == EVEN_OF_40
    assert sampled(path.rename(tmp_path / "concat:wrong.jpg")) == EVEN_OF_40


def test_one_frame_is_the_middle_one(tmp_path):
    assert sampled(write_video(tmp_path / "a.mp4", numbered_frames(41)), count=1) == [20]


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [0] * 8), (2, [0] * 4 + [1] * 4), (3, [0, 0, 0, 1, 1, 2, 2, 2])]
)
def test_too_few_frames_are_repeated_evenly(tmp_path, count, expected):
    assert sampled(write_video(tmp_path / "a.mp4", numbered_frames(count))) == expected


def test_a_stream_with_no_duration(tmp_path):
    path = write_video(tmp_path / "live.webm", numbered_frames(40), codec="libvpx", muxer={"live": "1"})
    with av.open(str(path)) as container:
        assert container.duration is None
    assert sampled(path) == EVEN_OF_40


def test_a_late_start(tmp_path):
    times = [90_000 + 40 * index for index in range(40)]
    assert sampled(write_video(tmp_path / "a.mkv", numbered_frames(40), milliseconds=times)) == EVEN_OF_40


def test_a_variable_frame_rate_is_sampled_evenly_in_time(tmp_path):
    times = [*range(0, 1000, 20), 1000, 2000, 3000, 3960]  # 50 frames in the first second, then slides
    assert sampled(write_video(tmp_path / "a.mkv", numbered_frames(54), milliseconds=times), 4) == [
        25,
        50,
        51,
        52,
    ]


@pytest.mark.parametrize("count", [40, 400])
@pytest.mark.parametrize("starts", [(0, 7200), (0, 60), (0, 0), (7200, 0), (5, 0)], ids=str)
@pytest.mark.parametrize("name", ["a.ts", "a.mpg"])
def test_joined_recordings_are_sampled_as_one(tmp_path, name, starts, count):
    frames, joined = numbered_frames(2 * count), b""
    for start, part in zip(starts, (frames[:count], frames[count:]), strict=True):
        times = [1000 * start + 40 * index for index in range(count)]
        muxer = {"packetsize": "64"}  # A program stream stamps one frame a packet, and these frames are tiny.
        joined += write_video(tmp_path / name, part, milliseconds=times, muxer=muxer).read_bytes()
    assert sampled(joined) == pytest.approx([count * (index + 0.5) / 4 for index in range(8)], abs=2)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_gap_of_hours_is_closed_in_any_container(tmp_path, name):
    times = [40 * index + (7_200_000 if index >= 20 else 0) for index in range(40)]
    path = write_video(tmp_path / name, numbered_frames(40), milliseconds=times, options={"bf": "0"})
    assert sampled(path) == pytest.approx(EVEN_OF_40, abs=1)


def test_timestamps_out_of_order(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered_frames(40), options={"bf": "3", "b_strategy": "0"})
    with av.open(str(path)) as container:
        stamps = [frame.pts for frame in container.decode(video=0)]
    assert stamps != sorted(stamps)
    assert sampled(path) == EVEN_OF_40


@pytest.mark.parametrize("count", [80, 800])
@pytest.mark.parametrize(("name", "muxer"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_download_cut_short_is_spread_over_what_decodes(tmp_path, name, muxer, count):
    whole = write_video(tmp_path / name, numbered_frames(count), options={"g": "1"}, muxer=muxer).read_bytes()
    part = whole[: len(whole) * 6 // 10]
    with av.open(io.BytesIO(part)) as container:
        present = sum(packet.size > 0 for packet in container.demux())
    assert present < 0.8 * count
    assert sampled(part) == pytest.approx([present * (index + 0.5) / 8 for index in range(8)], abs=2)


def test_a_download_that_lacks_its_index_is_an_error(tmp_path):
    whole = write_video(tmp_path / "a.mp4", numbered_frames(40)).read_bytes()
    with pytest.raises(MediaError, match="cut short"):
        read_media(whole[: len(whole) // 2])


def test_frames_before_the_first_keyframe_are_not_counted(tmp_path):
    options = {"g": "20", "bf": "0", "sc_threshold": "0"}
    whole = write_video(tmp_path / "whole.mkv", numbered_frames(60), options=options)
    cut = remux(whole, tmp_path / "cut.mkv", lambda index, _: index >= 5)
    assert sampled(cut) == [20 + number for number in EVEN_OF_40]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx"), ("a.ts", "libx264")])
def test_a_long_clip_gives_the_frames_that_reading_through_would(tmp_path, name, codec):
    path = write_video(tmp_path / name, numbered_frames(1000), codec=codec, options={"g": "30"})
    assert sampled(path) == [62, 187, 312, 437, 562, 687, 812, 937]


def test_an_unbroken_mpeg_stream_is_not_taken_for_joined_recordings(tmp_path):
    path = write_video(tmp_path / "a.ts", numbered_frames(1000), options={"g": "30"})
    with path.open("rb") as file, videos.open_clip(file) as clip:
        assert not clip.clock_restarts(last_start=40)


def test_a_long_clip_is_not_decoded_whole(tmp_path, monkeypatch):
    path, decoded = write_video(tmp_path / "a.mp4", numbered_frames(3000), options={"g": "30"}), []
    decode = videos.Clip._decode
    monkeypatch.setattr(videos.Clip, "_decode", lambda *both: decoded.append(1) or decode(*both))
    assert sampled(path, 2) == [750, 2250]
    assert len(decoded) < 200


def test_memory_does_not_grow_with_length(tmp_path):
    script = (
        "import sys; from limner.media.reader import read_media; read_media(sys.argv[1], 8);"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    if sys.platform != "linux":
        pytest.skip("reads the peak from /proc")
    peaks = []
    for count in (100, 2000):  # a raw stream has no index, so all of it is read
        frames = [np.zeros((360, 640, 3), np.uint8)] * count
        path = write_video(tmp_path / f"{count}.h264", frames, options={"preset": "ultrafast"})
        peaks.append(int(subprocess.check_output([sys.executable, "-c", script, path])))
    assert peaks[1] - peaks[0] < 50_000  # kilobytes, against 650,000 for the frames


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_metadata(tmp_path, degrees, mirrored):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:16, :32] = 255

    def turn(_, stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    [frame] = read_media(write_video(tmp_path / "a.mov", [stored] * 2, prepare=turn)).frames
    expected = np.rot90(stored, degrees // 90)  # anticlockwise, as the metadata is
    np.testing.assert_allclose(np.asarray(frame), expected[:, ::-1] if mirrored else expected, atol=20)


def test_non_square_pixels_are_stretched(tmp_path):
    def widen(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert read_media(write_video(tmp_path / "a.mp4", numbered_frames(2), prepare=widen)).frames[0].size == (
        192,
        32,
    )


def test_an_odd_size(tmp_path):
    frames = [np.full((33, 47, 3), (200, 30, 30), np.uint8)] * 2
    [frame] = read_media(write_video(tmp_path / "a.webm", frames, codec="libvpx-vp9")).frames
    np.testing.assert_allclose(np.asarray(frame), frames[0], atol=6)


@pytest.mark.parametrize(
    ("matrix", "levels", "yuv"),
    [(6, 1, (93, 113, 197)), (1, 1, (81, 120, 198)), (1, 2, (75, 120, 207))],
    ids=["bt601", "bt709", "bt709-full-range"],
)
def test_the_colour_matrix_and_range_are_the_streams_own(tmp_path, matrix, levels, yuv):
    frame = av.VideoFrame.from_ndarray(np.tile(np.uint8(yuv)[:, None, None], (32, 32)), format="yuv444p")
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, width=32, height=32, pix_fmt="yuv444p")
        for tagged in (frame, stream.codec_context):
            tagged.colorspace, tagged.color_range = matrix, levels
        container.mux([*stream.encode(frame), *stream.encode()])
    assert read_media(tmp_path / "a.mp4").frames[0].getpixel((5, 5)) == pytest.approx((200, 40, 60), abs=3)


def flat_video(path, yuv, matrix, primaries=2, transfer=2):
    """Write one full-range frame of a single colour, with the given colour codes."""
    frame = av.VideoFrame.from_ndarray(np.tile(np.uint8(yuv)[:, None, None], (32, 32)), format="yuv444p")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=32, height=32, pix_fmt="yuv444p")
        for tagged in (frame, stream.codec_context):
            tagged.colorspace, tagged.color_range = matrix, 2
            tagged.color_primaries, tagged.color_trc = primaries, transfer
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(
    ("transfer", "yuv", "shown"),
    [
        # ITU-R BT.2408 puts an 18% grey card at 38% of either signal, and white at 58% (PQ) or 75% (HLG).
        (16, (97, 128, 128), (101, 101, 101)),
        (18, (97, 128, 128), (101, 101, 101)),
        (16, (148, 128, 128), (237, 237, 237)),
        (18, (191, 128, 128), (237, 237, 237)),
        (16, (255, 128, 128), (255, 255, 255)),
        (16, (0, 128, 128), (0, 0, 0)),
        (16, (91, 121, 149), (200, 40, 60)),
    ],
)
def test_hdr_is_tone_mapped(tmp_path, transfer, yuv, shown):
    [frame] = read_media(flat_video(tmp_path / "a.mp4", yuv, 9, 9, transfer)).frames
    assert frame.getpixel((5, 5)) == pytest.approx(shown, abs=6)


@pytest.mark.parametrize(
    ("matrix", "yuv"), [(8, (85, 83, 198)), (10, (83, 116, 207))], ids=["ycgco", "bt2020c"]
)
def test_colour_matrices_that_the_scaler_lacks(tmp_path, matrix, yuv):
    [frame] = read_media(flat_video(tmp_path / "a.mp4", yuv, matrix)).frames
    assert frame.getpixel((5, 5)) == pytest.approx((200, 40, 60), abs=3)


@pytest.mark.parametrize("tag", ["matrix", "primaries", "transfer"])
def test_no_colour_code_makes_a_video_unreadable(tmp_path, tag):
    for code in range(1, {"matrix": 15, "primaries": 13, "transfer": 19}[tag]):
        path = flat_video(tmp_path / "a.mkv", (97, 128, 128), **{"matrix": 1, tag: code})
        assert read_media(path).frames[0].getpixel((5, 5)) == pytest.approx((97, 97, 97), abs=6)
        with path.open("rb") as file:
            assert len([frame.picture() for frame in videos.play_video(file)]) == 1


@pytest.mark.parametrize("transfer", [16, 18], ids=["pq", "hlg"])
def test_hdr(tmp_path, transfer):
    def tag(_, stream):
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = 9, transfer, 9

    assert (
        sampled(write_video(tmp_path / "a.mp4", numbered_frames(40), pix_fmt="yuv420p10le", prepare=tag))
        == EVEN_OF_40
    )


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("a.mov", "png", "rgba"), ("a.webm", "libvpx-vp9", "yuva420p")]
)
def test_alpha_is_composited_on_white(tmp_path, name, codec, pix_fmt):
    pixels = np.zeros((32, 32, 4), np.uint8)
    pixels[:, 16:, 3] = 255
    [frame] = read_media(write_video(tmp_path / name, [pixels] * 3, codec=codec, pix_fmt=pix_fmt)).frames
    np.testing.assert_allclose(
        [frame.getpixel((4, 4)), frame.getpixel((28, 4))], [[255] * 3, [0] * 3], atol=4
    )


@pytest.mark.parametrize(("default", "size"), [(None, (96, 64)), (0, (32, 32)), (1, (96, 64))])
def test_the_main_stream_is_the_default_one_or_else_the_largest(tmp_path, default, size):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("mpeg4", 25, width=w, height=h) for w, h in [(32, 32), (96, 64)]]
        if default is not None:
            streams[default].disposition = Disposition.default
        container.add_attachment("notes.txt", "text/plain", b"data")
        for stream in streams:
            for frame in [av.VideoFrame(stream.width, stream.height, "yuv420p") for _ in range(3)] + [None]:
                container.mux(stream.encode(frame))
    assert read_media(tmp_path / "a.mkv").frames[0].size == size


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_tags_that_are_not_utf_8(tmp_path, name):
    def add_tags(container, stream):
        container.metadata["title"] = stream.metadata["title"] = stream.metadata["handler_name"] = "é caf@@"

    path = write_video(tmp_path / name, numbered_frames(40), codec="mpeg4", prepare=add_tags)
    content = path.read_bytes().replace(b"caf@@", b"caf\xe9s")
    assert sampled(content) == EVEN_OF_40
    assert videos.read_tags(io.BytesIO(content))["title"] == b"\xc3\xa9 caf\xe9s"


def test_a_timecode_track_is_ignored(tmp_path):
    def add_timecode(container, _):
        container.metadata["timecode"] = "01:00:00:00"

    path = write_video(tmp_path / "a.mov", numbered_frames(40), prepare=add_timecode)
    with av.open(str(path)) as container:
        assert container.streams.data
    assert sampled(path) == EVEN_OF_40


@pytest.mark.parametrize("cover", [False, True])
@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.mp4", "aac"), ("a.flac", "flac")])
def test_audio_is_an_error_with_or_without_cover_art(tmp_path, name, codec, cover):
    with av.open(str(tmp_path / name), "w") as container:
        audio = container.add_stream(codec, rate=44100)
        if cover:
            art = container.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
            art.disposition = Disposition.attached_pic
            container.mux(art.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 32)))))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 44100), np.int16), format="s16", layout="mono")
        silence.sample_rate = 44100
        container.mux([*audio.encode(silence), *audio.encode()])
    with av.open(str(tmp_path / name)) as container:
        assert len(container.streams.video) == cover
    with pytest.raises(MediaError, match="no video"):
        read_media(tmp_path / name)


PLAYLISTS = {
    "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
    "a.mp4": "ffconcat version 1.0\nfile '{target}'\n",
    "list.txt": "# made by a script\nfile '{target}'\n",
}


@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_playlist_is_refused_and_opens_nothing(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts", numbered_frames(10))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("other.ts", f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"):
            (tmp_path / name).write_text(PLAYLISTS[name].format(target=target))
            with pytest.raises(MediaError, match="a playlist"):
                read_media(name)
            with pytest.raises(MediaError, match="not an image or a video"):  # the sampler's own guard
                videos.sample_video(io.BytesIO((tmp_path / name).read_bytes()), 1)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_frame_past_8k_is_refused(tmp_path, monkeypatch):
    with pytest.raises(MediaError, match=r"9000x4500 is past .* set LIMNER_MAX_FRAME_MEGAPIXELS"):
        read_media(b"YUV4MPEG2 W9000 H4500 F25:1 C420\nFRAME\n")
    monkeypatch.setenv("LIMNER_MAX_FRAME_MEGAPIXELS", "50")
    with pytest.raises(MediaError, match="no frame"):
        read_media(b"YUV4MPEG2 W9000 H4500 F25:1 C420\nFRAME\n")


@pytest.mark.parametrize(
    ("name", "size", "distinct"),
    [
        ("av1_video.mkv", (640, 360), 8),
        ("discard_first_keyframe.mp4", (64, 64), 8),
        ("h265_10bits.mp4", (200, 200), 8),
        ("nasa_13013.mp4", (480, 270), 8),
        ("no_duration.webm", (1280, 720), 8),
        ("test_non_zero_start.mp4", (199, 112), 8),
        ("transparent.webm", (200, 200), 8),
        ("unordered_timestamps.avi", (854, 480), 8),
        ("video_0.mov", (568, 320), 3),
        ("video_90.mov", (320, 568), 3),
        ("video_180.mov", (568, 320), 3),
        ("video_270.mov", (320, 568), 3),
        ("weird_aspect.small.mpg", (501, 288), 8),
    ],
)
def test_awkward_videos_from_other_projects(data, name, size, distinct):
    frames = read_media(data / "awkward" / name, 8).frames
    assert [frame.size for frame in frames] == [size] * 8
    assert len({frame.tobytes() for frame in frames}) == distinct
