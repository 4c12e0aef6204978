"""Settings that come from environment variables."""

import os
from pathlib import Path

import platformdirs

from limner.errors import UsageError


def cache_folder() -> Path:
    return Path(os.environ.get("LIMNER_CACHE") or platformdirs.user_cache_dir("limner")).expanduser()


def limit(variable: str, default: int) -> int:
    setting = os.environ.get(variable) or str(default)
    if not setting.isdecimal():
        raise UsageError(f"{variable} must be a whole number, not {setting!r}")
    return int(setting)
