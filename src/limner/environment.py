"""Settings that come from environment variables and from the machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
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


def usable_cores() -> int:
    """The least of the cores that this process may run on, its container's quota, and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, *cpu_quotas(), int(asked) if asked.isdecimal() else cores))


def cpu_quotas(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> Iterator[int]:
    """In whole cores: the quota of this process's control group, and of each group above it."""
    own = Path()
    with suppress(OSError):
        own = Path(membership.read_text().rpartition("0::/")[2].strip())
    places = [[root / group / "cpu.max"] for group in (own, *own.parents)]
    places.append([root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us"])  # the older layout
    for files in places:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                yield math.ceil(quota / period)
