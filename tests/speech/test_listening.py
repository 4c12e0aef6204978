"""The real Whisper, on sentences that eSpeak says."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from limner.errors import ModelError, UsageError
from limner.speech.conversion import runnable_folder
from limner.speech.listening import listen
from limner.speech.whisper import Transcript, Whisper, Word
from limner.store.hub import fetch_folder
from talkies import RATE, mix, needs_espeak, speak, write_film

TINY = "openai/whisper-tiny"


def heard(film, whisper, start=0.0):
    with film.open("rb") as file:
        return [line for each in listen(file, 1, whisper, start) for line in each.lines]


class Scripted:
    """Stands in for Whisper, with an answer for each window."""

    def __init__(self, *answers):
        self.answers = list(answers)

    def transcribe(self, samples, languages):
        return self.answers.pop(0)


@needs_espeak
def test_sentences_far_apart_keep_their_times(tmp_path):
    # The second is faint, and runs over the end of a block of sound.
    sounds = {
        3: speak("The train leaves in the morning."),
        59: 0.02 * speak("We have a little garden.", "en"),
    }
    lines = heard(
        write_film(tmp_path / "a.mp4", [("red", 2)], mix(130, sounds)), Whisper("openai/whisper-base")
    )
    assert [each.start for each in lines] == pytest.approx([3, 59], abs=0.6)
    assert ["morning" in lines[0].text, "garden" in lines[1].text] == [True, True]
    assert all(len(each.times) == len(each.text.split()) and each.end - each.start < 3.5 for each in lines)


def test_silence_noise_and_a_tune_never_reach_whisper(tmp_path):
    time = np.arange(20 * RATE) / RATE
    pitch = 220 * 2 ** (np.random.default_rng(0).integers(0, 12, 40).repeat(RATE // 2) / 12)
    tune = sum(np.sin(2 * np.pi * overtone * pitch * time) / (6 * overtone) for overtone in range(1, 6))
    noise = np.random.default_rng(1).normal(0, 0.1, len(time))
    assert (
        heard(write_film(tmp_path / "a.mp4", [("red", 2)], mix(60, {20: noise, 40: tune})), Scripted()) == []
    )


@needs_espeak
def test_doubtful_words_are_dropped_and_what_whisper_skips_is_heard_again(tmp_path):
    sentence = speak("This is a sentence that takes a while to say.")
    film = write_film(tmp_path / "a.mp4", [("red", 2)], mix(30, {1: sentence, 20: sentence}))
    first = Transcript([Word(0.4, len(sentence) / RATE, " One.", 0.9)], 0.01)
    second = Transcript([Word(0.4, 1, " Two.", 0.9), Word(1, 2, " Thanks.", 0.4)], 0.7)
    lines = heard(film, Scripted(first, second))
    assert [(round(each.start), each.text) for each in lines] == [(1, "One."), (20, "Two.")]


@pytest.fixture
def folder(tmp_path):
    source = fetch_folder(TINY, ["config.json", "tokenizer.json", "model.safetensors"])
    (folder := tmp_path / "model").mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source / name, folder / name)
    return folder, source / "model.safetensors"


@needs_espeak
def test_a_folder_of_half_precision_shards_is_converted_and_can_be_passed_on(folder, tmp_path):
    from ml_dtypes import bfloat16

    folder, weights = folder
    tensors = load_file(weights)
    for number, (part, kind) in enumerate({"encoder": np.float16, "decoder": bfloat16}.items(), 1):
        shard = {
            name: each.astype(kind) for name, each in tensors.items() if name.startswith(f"model.{part}")
        }
        save_file(shard, folder / f"model-0000{number}-of-00002.safetensors")
    converted = shutil.copytree(runnable_folder(str(folder)), tmp_path / "converted")
    film = write_film(
        tmp_path / "a.mp4", [("red", 2)], mix(8, {2: speak("Good morning, how are you today?")})
    )
    lines = heard(film, Whisper(str(converted), "en"))
    assert "morning" in lines[0].text
    assert lines[0].start == pytest.approx(2, abs=0.6)


def test_what_is_no_whisper_model_is_refused_in_one_line(folder):
    folder, _ = folder
    (folder / "pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(ModelError, match="no pickled weights"):
        Whisper(str(folder))
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged"):
        Whisper(str(folder))
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(ModelError, match="not a Whisper model"):
        Whisper(str(folder))
    with pytest.raises(ModelError, match="such as openai/whisper-small"):
        Whisper("small")
    with pytest.raises(UsageError, match="no language 'German'"):
        Whisper(TINY, "German")
