"""Saves a person's words before --overwrite replaces them."""

import json
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from tempfile import mkstemp

from limner.datasets.files import read_text
from limner.environment import data_folder
from limner.errors import DataError
from limner.jobs.inputs import file_key
from limner.store.files import stopping_on_write_failure


class ReplacedWords:
    """One run's file in the user's data folder. It is made when there is first something to save."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self.count = 0  # of the files whose words were saved and then replaced

    def save(self, owner: Path, texts: Sequence[str]) -> None:
        """Return once the texts are on the disk. `owner` is the picture, or the output, that they were in."""
        folder = data_folder() / "replaced"
        with stopping_on_write_failure(folder):
            if self.path is None:
                folder.mkdir(parents=True, exist_ok=True)
                handle, name = mkstemp(".jsonl", f"{datetime.now():%Y-%m-%d-%H%M%S}-", folder)  # private
                os.close(handle)
                self.path = Path(name)
            line = json.dumps({"path": file_key(str(owner)), "texts": list(texts)}, ensure_ascii=False)
            with self.path.open("ab") as file:
                file.write(line.encode(errors="backslashreplace") + b"\n")  # It is JSON's own escape.
                file.flush()
                os.fsync(file.fileno())


def whole_text(path: Path) -> str:
    try:
        return read_text(path)
    except DataError:
        return path.read_bytes().decode("latin-1")  # It is no text, so keep each byte as a character.
