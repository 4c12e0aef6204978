"""Files from a local folder or a Hugging Face repository."""

import logging
from collections.abc import Sequence
from pathlib import Path

from limner.errors import ModelError, first_line

log = logging.getLogger(__name__)


def fetch_folder(name: str, filenames: Sequence[str], revision: str | None = None) -> Path:
    """A local folder that holds these files. For a repository, the folder's name is the commit."""
    if Path(name).is_dir():
        folder = Path(name)
        if missing := [filename for filename in filenames if not (folder / filename).is_file()]:
            raise ModelError(f"{name}: the folder lacks {', '.join(missing)}")
        return folder
    for filename in filenames:
        folder = _download(name, filename, revision).parent
        revision = folder.name  # every file from one commit
    return folder


def _download(repository: str, filename: str, revision: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, filename, revision=revision)
    if isinstance(cached, str) and Path(cached).parent.name == revision:
        return Path(cached)  # a commit never changes, so the network is not asked
    if not cached and filename.endswith(".safetensors"):
        log.info("Downloading %s, once, into %s", repository, constants.HF_HUB_CACHE)
    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # the hub's errors and its HTTP client's share no base
        pinned = f" --revision {revision}" if revision else ""
        # For a missing file the hub has one long sentence, whatever went wrong with the network.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        raise ModelError(
            f"{repository}: cannot get {filename} ({first_line(cause)}). Check the name and the network, or "
            f"run `hf download {repository}{pinned}` elsewhere and copy its cache to {constants.HF_HUB_CACHE}"
        ) from error
