"""Small files and networks for the tests to work on."""

import json
import os
import random
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from unittest import mock

import av
import numpy as np
import torch
from PIL import Image, ImageDraw
from safetensors import safe_open
from safetensors.numpy import load_file, save

from limner.config import END, FeatureWidths, MfeamConfig, UatConfig
from limner.networks import Mfeam, Uat

EXAMPLES = Path(__file__).parent.parent / "examples"
VOCABULARY = 11
WIDTHS = FeatureWidths(pooled=12, patch=20)
COLOUR_CAPTIONS = {
    "red": "a red square",
    "lime": "Grüne Wiese, sonnig!",
    "blue": "青い空と海",
    "yellow": "ohwx, 1banana, <end> tag_list",
    "white": "ثلج أبيض ❄",
    "black": "=night 'sky'",
}


def run_limner(*arguments, **options):
    command = [sys.executable, "-m", "limner", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, check=False, **options)


def without_pytorch():
    """Within this context, whatever needs PyTorch is refused as it is in limner-slim."""
    return mock.patch("limner.errors.find_spec", lambda name: None)


def run_slim(*arguments):
    """Run the command line in an interpreter that has neither PyTorch's family nor a network."""
    program = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "accelerate"]))
def no_network(event, _):
    assert not event.startswith("socket."), event
sys.addaudithook(no_network)
from limner.cli import main
main()
"""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=False)


def log_of(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def trained_weights(run):
    """Every network of a run as it stood at the last save."""
    state = load_file(run / "state.safetensors")
    return {name.removeprefix("networks."): state[name] for name in state if name.startswith("networks.")}


def write_run_as_format_1(run):
    """Leave out what the second release did not store."""
    with safe_open(state := run / "state.safetensors", framework="numpy") as file:
        header = json.loads(file.metadata()["limner"])
    del header["origin"]
    header |= {"version": 1, "identity": header["identity"] | {"built-ins": 2}}
    state.write_bytes(save(load_file(state), {"limner": json.dumps(header)}))
    shutil.rmtree(run / "model-initial", ignore_errors=True)


def set_flags(keys):
    return [f"--set={key}={value}" for key, value in keys.items()]


def write_video(
    path,
    frames,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    milliseconds=None,
    prepare=None,
    options=None,
    muxer=None,
):
    """Encode RGB or RGBA arrays at 25 frames a second, or at the given times."""
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pix_fmt
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(container, stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgba" if pixels.shape[2] == 4 else "rgb24")
            frame.pts = milliseconds[index] if milliseconds else index
            frame.time_base = Fraction(1, 1000 if milliseconds else 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbered_frames(count):
    """Frames that spell their index in 16 black or white stripes, which survives any codec."""
    bits = np.arange(count)[:, None] >> np.arange(16) & 1
    rows = np.repeat(bits * 255, 8, axis=1).astype(np.uint8)
    return [np.ascontiguousarray(np.broadcast_to(row[None, :, None], (32, 128, 3))) for row in rows]


def frame_numbers(frames):
    return [
        sum(int(frame.getpixel((8 * bit + 4, 16))[0] > 127) << bit for bit in range(16)) for frame in frames
    ]


def write_colour_images(folder):
    captions = {}
    (folder / "train").mkdir()
    for colour, caption in COLOUR_CAPTIONS.items():
        path = folder / "train" / f"{colour}.png"
        Image.new("RGB", (40, 30), colour).save(path)
        path.with_suffix(".txt").write_text(caption, encoding="utf-8")
        captions[path] = caption
    return folder, captions


def speckled(colour):
    """A picture of one colour, with just enough of a mark on it not to count as blank."""
    picture = Image.new("RGB", (40, 30), colour)
    picture.paste(tuple(level ^ 32 for level in picture.getpixel((0, 0))), (16, 8, 20, 12))
    return picture


def paint(colours):
    """Write a PNG of each colour, whatever its name. Gives the captions that the tiny image model learned."""
    for name, colour in colours.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        speckled(colour).save(name, "PNG")
    return {name: COLOUR_CAPTIONS.get(colour) for name, colour in colours.items()}


def write_shots(path, *shots):
    """A lossless video of plain shots, each a colour and its seconds."""
    frames = [
        np.array(Image.new("RGB", (32, 32), colour))
        for colour, seconds in shots
        for _ in range(round(seconds * 25))
    ]
    return write_video(path, frames, codec="png", pix_fmt="rgb24")


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_moving_clips(folder):
    """Pairs of clips with the same frames in opposite orders, so that a model must read time."""
    captions = {}
    (folder / "train").mkdir()
    for first, second in [("red", "blue"), ("blue", "red"), ("white", "black"), ("black", "white")]:
        frames = [np.array(Image.new("RGB", (32, 32), colour)) for colour in [first] * 4 + [second] * 4]
        path = write_video(folder / "train" / f"{first}.mp4", frames)
        captions[path] = f"{first} turns into {second}"
        path.with_suffix(".caption").write_text(captions[path])
    return folder, captions


def tiny_mfeam(teacher=False, vocabulary=VOCABULARY, **changes):
    torch.manual_seed(0)
    sizes = {
        "width": 16,
        "feed_forward": 24,
        "heads": 2,
        "mlp_width": 8,
        "encoder_layers": 1,
        "decoder_layers": 2,
    }
    return Mfeam(MfeamConfig(**sizes | changes), WIDTHS, vocabulary, teacher).eval()


def tiny_uat(vocabulary=VOCABULARY, widths=WIDTHS, **changes):
    torch.manual_seed(0)
    sizes = {"width": 16, "feed_forward": 24, "heads": 2, "frames": 5, "layers": 3}
    return Uat(UatConfig(**sizes | changes), widths, vocabulary).eval()


def random_features(network, items, seed=0):
    generator, frames = torch.Generator().manual_seed(seed), network.config.frames
    shapes = {"pooled": (WIDTHS.pooled,), "mean": (WIDTHS.patch,), "grid": (16, WIDTHS.patch)}
    return {name: torch.randn(items, frames, *shape, generator=generator) for name, shape in shapes.items()}


def random_tokens(sequences, length=6):
    return torch.randint(3, VOCABULARY, (sequences, length), generator=torch.Generator().manual_seed(1))


NETWORKS = {
    "mfeam student": tiny_mfeam,
    "mfeam teacher": lambda **more: tiny_mfeam(teacher=True, **more),
    "mfeam grid teacher": lambda **more: tiny_mfeam(teacher=True, features="grid", **more),
    "mfeam plain stack": lambda **more: tiny_mfeam(grouped=False, **more),
    "uat": tiny_uat,
    "uat base": lambda **more: tiny_uat(gate=False, shared_layers=False, channel_attention=False, **more),
    "uat residual": lambda **more: tiny_uat(channel_residual=True, **more),
    "uat unshared": lambda **more: tiny_uat(shared_layers=False, **more),
}

# The oracle tests confirm each line against the official tokeniser.
TOKENS = {
    "A dog, running; fast!": "a dog running fast",
    "The dog's owners' cars aren't here, I'm sure": "the dog 's owners cars are n't here i 'm sure",
    "can't won't cannot gonna y'all o'clock": "ca n't wo n't can not gon na y' all o'clock",
    "a \"stop\" sign, a 'dip' sign, \u201cit\u2019s\u201d": "a stop sign a dip sign it 's",
    "a (red) [big] {bus}": "a -lrb- red -rrb- -lsb- big -rsb- -lcb- bus -rcb-",
    "a 3-year-old's t-shirt - black--white\u2014grey": "a 3-year-old 's t-shirt black white grey",
    "and/or 24/7 w/ 3 1/2 \u00bd": "and/or 24/7 w / 3\u00a01/2 1/2",
    "$5.99 US$4 \u00a33 \u20ac2 5\u00a2 50% #1": "$ 5.99 us$ 4 # 3 $ 2 5 cents 50 % # 1",
    "Mr. Li of St. Ives, U.S.A., at 5:30 p.m. etc.": "mr. li of st. ives u.s.a. at 5:30 p.m. etc.",
    "No. 5 says no. It is ill. Ill. too": "no. 5 says no it is ill ill. too",
    "AT&T, m&m, salt &amp; pepper": "at&t m & m salt & pepper",
    "wait... what?! :) <b>bold</b>": "wait what ?! :-rrb- <b> bold </b>",
    "see http://example.com/a or me@example.com #tag": "see http://example.com/a or me@example.com #tag",
    "Café 犬 🐕 हिंदी": "café 犬 हिंदी",
}


def draw_chart(path, title="Rainfall in Oslo"):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.8, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.bar(["May", "June", "July"], [50, 70, 80])
    axes.set(title=title, xlabel="Month", ylabel="Millimetres")
    figure.savefig(path)
    return path


def draw_text(path, size, *lines, ground="white", colour="black"):
    """Each line is (text, letter height, distance from the top), and is centred."""
    picture = Image.new("RGB", size, ground)
    for text, height, top in lines:
        ImageDraw.Draw(picture).text((size[0] / 2, top), text, colour, font_size=height, anchor="mt")
    picture.save(path)
    return path


class Shuffler:
    """Renames, swaps, edits, adds and deletes pictures at random. No two have the same bytes."""

    def __init__(self, folder, seed):
        self.folder, self.random = Path(folder), random.Random(seed)
        self.contents = {}  # path -> (its number, its colour)
        self._count = 0
        for _ in range(5):
            self._draw(self._new_path())

    def step(self):
        one, other = self.random.sample(sorted(self.contents), 2)
        match self.random.choice(["rename", "swap", "edit", "add", "delete", "replace", "touch"]):
            case "rename":
                self._move(one, self._new_path())
            case "swap":
                self._move(one, aside := self._new_path())
                self._move(other, one)
                self._move(aside, other)
            case "edit":
                self._draw(one)
            case "delete" if len(self.contents) > 3:
                Path(one).unlink()
                del self.contents[one]
            case "replace" if len(self.contents) > 3:
                self._move(one, other)
            case "touch":
                Path(one).touch()
            case _:
                self._draw(self._new_path())

    def _new_path(self):
        self._count += 1
        return str(self.folder / self.random.choice(["", "a", "b/c"]) / f"{self._count}.png")

    def _draw(self, path):
        """All files have one size and one time, so that neither can tell them apart."""
        self._count += 1
        old = self.contents.get(path, (0, ""))[1]
        colour = self.random.choice([each for each in ("red", "lime", "blue", "black") if each != old])
        paint({path: colour})
        Path(path).write_bytes(Path(path).read_bytes().ljust(300, b"\0") + b"%04d" % self._count)
        os.utime(path, (0, 0))
        self.contents[path] = self._count, colour

    def _move(self, source, target):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).replace(target)
        self.contents[target] = self.contents.pop(source)


def write_colour_webm(path, *colours):
    """A video that browsers play, with three seconds of each colour."""
    frames = [np.array(Image.new("RGB", (32, 32), colour)) for colour in colours for _ in range(75)]
    return write_video(path, frames, codec="libvpx")


def caption_cached(captioner, paths, options=None):
    """Caption by way of the feature cache, as `limner evaluate` does."""
    from limner.batches import Batches
    from limner.options import CaptionOptions

    return Batches(captioner.models, options or CaptionOptions()).caption_cached(paths)


def likeliest(distribution, count):
    """Return what a `Stepper` gives for these log probabilities."""
    ids = np.argsort(np.where(np.arange(distribution.shape[-1]) == END, -np.inf, -distribution))[
        ..., : count + 1
    ]
    return ids, np.take_along_axis(distribution, ids, -1)
