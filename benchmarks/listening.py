"""Measure `limner index --listen`, on films that this script makes.

    python benchmarks/listening.py finding --photos FOLDER --music FOLDER [--piper]
    python benchmarks/listening.py speed [--minutes 2]

`finding` hides 20 sentences in four films, over noise or music, and searches for two words of each among the
photos. It also listens to ten minutes of silence and of music. The music must have no singing; Debian's
singularity-music will do. `speed` times whole processes on a film of unbroken speech, in turns.

The voices are espeak-ng's, or with --piper two of Piper's, which need `pip install piper-tts`.
It exits with 1 if a target is missed.
"""

import argparse
import io
import itertools
import random
import re
import shutil
import sys
import tempfile
import wave
from functools import partial
from pathlib import Path

import numpy as np
from captioning import missed, report
from PIL import Image
from processes import median, run

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from talkies import RATE, mix, read_sound, speak, write_film

# No setting was chosen on these.
SENTENCES = """The customs officer opened every suitcase.
My brother wants to become a famous architect.
Someone painted the garage bright yellow.
We always visit the cemetery in November.
The nurse brought another pillow and some water.
Leave the muddy boots outside the kitchen.
Our landlord raises chickens on the balcony.
The helicopter landed behind the stadium.
She refused to answer the question about money.
This soup needs garlic, pepper and onions.
The choir practices above the railway station.
A sudden earthquake damaged the ancient temple.
Your daughter is starting college in January.
They bought a cottage beside the forest.
I promised to return the camera on Monday.
The manager invited everybody to breakfast.
His glasses vanished during the wedding.
The letters are locked inside the drawer.
Mother studied chemistry in California.
Never trust a stranger with your secrets.""".splitlines()
PIPER_VOICES = ["en/en_US/ljspeech/medium/en_US-ljspeech-medium", "en/en_GB/cori/high/en_GB-cori-high"]
LOUDNESS = 0.08

TRANSFORMERS = """
import sys, transformers
from faster_whisper import decode_audio
processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-base")
model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-base")
sound = decode_audio(sys.argv[1])
for start in range(0, len(sound), 480_000):
    inputs = processor(sound[start : start + 480_000], sampling_rate=16_000, return_tensors="pt")
    print(processor.batch_decode(model.generate(**inputs, language="en"), skip_special_tokens=True))
"""
FASTER_WHISPER = """
import sys, faster_whisper
model = faster_whisper.WhisperModel(sys.argv[2], "cpu", compute_type="int8", cpu_threads=int(sys.argv[3]))
print([each.text for each in model.transcribe(sys.argv[1])[0]])
"""


def open_voices(piper: bool) -> list:
    if not piper:
        return [partial(speak, voice=each) for each in ("en-us", "en-gb-x-rp", "en-us+f2")]
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    def say(voice: PiperVoice, text: str) -> np.ndarray:
        with wave.open(file := io.BytesIO(), "wb") as writer:
            voice.synthesize_wav(text, writer)
        return read_sound(io.BytesIO(file.getvalue()))

    fetch = partial(hf_hub_download, "rhasspy/piper-voices")
    return [
        partial(say, PiperVoice.load(fetch(f"{each}.onnx"), fetch(f"{each}.onnx.json")))
        for each in PIPER_VOICES
    ]


def at_level(samples: np.ndarray, level: float) -> np.ndarray:
    return samples * level / np.sqrt(np.mean(samples**2))


def make_films(folder: Path, voices: list, photos: list[Path], tunes: list[Path], decibels: float) -> list:
    """Return each sentence with its film, its start and its end."""
    noise, spoken = np.random.default_rng(0), []
    for number in range(4):
        path, sounds, time = folder / f"film{number}.mp4", {}, 5.0
        for place in range(5 * number, 5 * number + 5):
            sounds[time] = at_level(voices[place % len(voices)](SENTENCES[place]), LOUDNESS)
            spoken.append((SENTENCES[place], path, time, time + len(sounds[time]) / RATE))
            time += len(sounds[time]) / RATE + noise.uniform(2, 14)
        speech = mix(time, sounds)
        behind = (
            read_sound(tunes[number], time + 30)[30 * RATE :]
            if number % 2
            else noise.normal(size=len(speech))
        )
        behind = at_level(np.resize(behind, len(speech)), LOUDNESS * 10 ** (-decibels / 20))
        shots = [(Image.open(each).convert("RGB"), time / 2) for each in photos[2 * number :][:2]]
        write_film(path, shots, speech + behind)
    return spoken


def finding(work: Path, given: argparse.Namespace) -> None:
    import limner

    photos = sorted(given.photos.rglob("*.jpg"))[: given.photo_count + 8]
    tunes = sorted(each for each in given.music.rglob("*") if each.suffix in (".flac", ".mp3", ".ogg"))
    (folder := work / "archive").mkdir()
    for photo in photos[8:]:
        shutil.copy(photo, folder)
    spoken = make_films(folder, open_voices(given.piper), photos, tunes, given.decibels)
    music = np.concatenate([read_sound(each, 60) for each in itertools.islice(itertools.cycle(tunes), 12)])
    wordless = {"silence": mix(600, {}), "music": music[: 600 * RATE]}
    for name, sound in wordless.items():
        write_film(folder / f"{name}.mkv", [("grey", 2)], sound, codec="flac")
    library = limner.Library(work / "library.db")
    library.add(folder, listen=True)

    found, choice = 0, random.Random(0)
    for sentence, path, start, end in spoken:
        query = " ".join(choice.sample(re.findall("[a-z]{5,}", sentence.lower()), 2))
        [hit] = library.search(query, 1)
        is_found = bool(hit.said) and hit.path == str(path) and abs(hit.start - start) <= 3
        found += is_found
        heard = " ".join(
            each.text for each in library.transcript(path) if each.start < end and each.end > start
        )
        outcome = f"found, {hit.start - start:+.1f} s" if is_found else f"MISSED; it heard: {heard}"
        print(f"{query:26} {outcome}")
    report("first hits within 3 s, of 20", found, least=17)
    for name in wordless:
        words = " ".join(each.text for each in library.transcript(folder / f"{name}.mkv")).split()
        report(f"words in ten minutes of {name}", len(words), most=0)


def speed(work: Path, given: argparse.Namespace) -> None:
    from limner.environment import usable_cores
    from limner.speech.conversion import DEFAULT_MODEL, runnable_folder

    voices = itertools.cycle(open_voices(given.piper))
    speech = np.concatenate([next(voices)(each) for each in SENTENCES])
    film = write_film(work / "film.mp4", [("grey", 2)], np.resize(speech, round(given.minutes * 60 * RATE)))
    run("-m", "limner", "index", film, "--library", work / "seen.db")

    def listen():
        shutil.copy(work / "seen.db", work / "heard.db")
        return run("-m", "limner", "index", film, "--library", work / "heard.db", "--listen")

    runs = {
        "limner index --listen": listen,
        "transformers (fp32, greedy)": partial(run, "-c", TRANSFORMERS, film),
        "faster-whisper (int8, its defaults)": partial(
            run, "-c", FASTER_WHISPER, film, runnable_folder(DEFAULT_MODEL), usable_cores()
        ),
    }
    rounds = [[each() for each in runs.values()] for _ in range(given.repeats)]
    ours, *peers = results = [median(list(each)) for each in zip(*rounds, strict=True)]
    for name, result in zip(runs, results, strict=True):
        print(f"{name}: {result.seconds:.1f} s, {result.megabytes:.0f} MB")
    for name, peer in zip(list(runs)[1:], peers, strict=True):
        report(f"ratio to {name}", ours.seconds / peer.seconds, most=1.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["finding", "speed"])
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files, for the films and beside them")
    parser.add_argument("--photo-count", type=int, default=100)
    parser.add_argument("--music", type=Path, help="a folder of at least four pieces")
    parser.add_argument(
        "--decibels", type=float, default=10, help="how much louder the voice is than the rest"
    )
    parser.add_argument("--piper", action="store_true")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if given.part == "finding" and not (given.photos and given.music):
        parser.error("finding needs --photos and --music")
    with tempfile.TemporaryDirectory() as work:
        {"finding": finding, "speed": speed}[given.part](Path(work).resolve(), given)
    sys.exit(int(bool(missed)))
