"""Where the official scorer's package keeps its data. Limner runs none of its Python."""

from importlib.util import find_spec
from pathlib import Path


def official_folder() -> Path | None:
    spec = find_spec("pycocoevalcap")
    folders = list(spec.submodule_search_locations or []) if spec else []
    return Path(folders[0]) if folders else None
