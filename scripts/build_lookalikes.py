"""Write src/limner/reading/lookalikes.tsv: how Cyrillic and Greek words look when read as Latin letters.

pip install wordfreq
python scripts/build_lookalikes.py
"""

import itertools
import math
import unicodedata
from collections.abc import Iterator

from wordfreq import get_frequency_dict

from limner.reading.scripts import LOOKALIKES

FOREIGN = ["ru", "uk", "bg", "mk", "el"]
LATIN = "ca cs da de en es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi".split()  # noqa: SIM905

# Each letter, and then what it can be read as. These pairs are model-written.
TWINS = "АA ВB ЕE ЁË З3 КK МM НH ОO РP СC ТT УY ХX ІI ЇÏ ЈJ ЅS аa еe ёë оo рp сc уy хx іi їï јj ѕs"  # noqa: RUF001
TWINS += " ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΥY ΧX οo όó νv"  # noqa: RUF001
NEAR = "ИN ЙN ЯR ШW ЬbB БB6 ГT ПN ФO Ч4Y б6 ьb ΓT ΘO ΛA ΠN"  # noqa: RUF001
SAME = {each[0]: each[1:] for each in TWINS.split()}
SHAPES = SAME | {each[0]: each[1:] for each in NEAR.split()}

# These are on the Zipf scale, where 3 is once in a million words.
COMMON = {1: 0, 2: 0, 3: 2.0}  # by length, or else 3.3; a reading this common may be a Latin-script word
LEAST = {1: 4.0, 2: 4.0, 3: 3.5, 4: 2.5}  # by length; a short and rare word is likelier a Latin abbreviation
LEAST_IF_NEAR = 3.0
EVERYDAY = 5.0  # A word this common is listed even if its Latin reading is commoner still.
LEAD = 1.0  # The foreign word must be this much likelier.


def frequencies(languages: list[str]) -> dict[str, float]:
    """Return each word's highest frequency in any of the languages."""
    found: dict[str, float] = {}
    for language in languages:
        for word, share in get_frequency_dict(language).items():
            found[word] = max(found.get(word, 0), math.log10(share) + 9)
    return found


def readings(word: str, most_near: int) -> Iterator[str]:
    # Greek capitals go without their accents.
    capitals = unicodedata.normalize("NFC", unicodedata.normalize("NFD", word.upper()).replace("\u0301", ""))
    for written in {word, word.capitalize(), capitals}:
        if sum(letter not in SAME for letter in written) <= most_near:
            yield from map("".join, itertools.product(*(SHAPES.get(letter, "") for letter in written)))


def main() -> None:
    latin = frequencies(LATIN)
    is_word: dict[str, bool] = {}
    for word, frequency in frequencies(FOREIGN).items():
        if frequency < LEAST.get(len(word), 0):
            continue
        for reading in readings(word, int(frequency >= LEAST_IF_NEAR and len(word) > 3)):
            if frequency > min(as_latin := latin.get(reading.lower(), 0), EVERYDAY):
                is_rival = as_latin >= COMMON.get(len(word), 3.3) or frequency - as_latin < LEAD
                is_word[reading] = is_word.get(reading, True) and is_rival
    rows = [f"{each}\t{'either' if is_word[each] else 'foreign'}\n" for each in sorted(is_word)]
    LOOKALIKES.write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
