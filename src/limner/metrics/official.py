"""Find the data files of the official scorer's package. Limner runs none of its Python code."""

from importlib.util import find_spec
from pathlib import Path


def official_folder() -> Path | None:
    spec = find_spec("pycocoevalcap")
    folders = list(spec.submodule_search_locations or []) if spec else []
    return Path(folders[0]) if folders else None
