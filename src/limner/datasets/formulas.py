"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

# Apostrophes of the text's own count too, so that taking one off always gives the text back.
_LIKE_A_FORMULA = re.compile(r"[\s']*[\t=+\-@\uff1d\uff0b\uff0d\uff20]")


def add_formula_guard(text: str) -> str:
    return "'" + text if _LIKE_A_FORMULA.match(text) else text


def remove_formula_guard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LIKE_A_FORMULA.match(cell) else cell
