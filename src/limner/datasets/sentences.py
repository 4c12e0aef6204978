"""Captions that belong to no file: a heading such as `caption`, then one on each line."""

import re
from collections.abc import Iterator

from limner.datasets.dataset import Row
from limner.datasets.files import numbered_lines
from limner.datasets.formulas import remove_formula_guard

SENTENCES_HEADING = re.compile(r'"?(?:captions?|text|sentences?)"?', re.IGNORECASE)
# A cell in quotation marks, as a spreadsheet saves one with a comma or a line break; or else a line.
_SENTENCE = re.compile(r'^ *"((?:[^"]|"")*+)" *$|^.+', re.MULTILINE)


def read_sentences(text: str) -> Iterator[Row]:
    heading = next(number for number, line in numbered_lines(text) if SENTENCES_HEADING.fullmatch(line))
    for number, found in enumerate(_SENTENCE.finditer("\n".join(text.split("\n")[heading:])), 1):
        if caption := (found[0] if found[1] is None else found[1].replace('""', '"')).strip():
            yield Row(f"sentence {number}", None, remove_formula_guard(caption), None, f"sentence {number}")
