"""Captions that belong to no file: a heading such as `caption`, then one on each line."""

import re
from collections.abc import Iterator

from limner.datasets.dataset import Row
from limner.datasets.files import numbered_lines
from limner.datasets.formulas import remove_formula_guard

SENTENCES_HEADING = re.compile(r'"?(?:captions?|text|sentences?)"?', re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')  # as a spreadsheet saves a cell with a comma


def read_sentences(text: str) -> Iterator[Row]:
    for number, line in numbered_lines(text)[1:]:
        caption = quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(line)) else line
        yield Row(f"line {number}", None, remove_formula_guard(caption.strip()), None, f"line {number}")
