"""Inputs just past each limit, for the tests and for benchmarks/annotations.py."""

import os
import struct
import subprocess
import sys
import zlib


def write_oversized(folder):
    """The command that meets each limit, by the variable that raises it."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 20_000, 12_501, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b""),
        b"IEND",
    ]
    png = b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    (folder / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + png)
    (folder / "huge.y4m").write_bytes(b"YUV4MPEG2 W8192 H4400 F25:1 C420\nFRAME\n")
    with (folder / "huge.json").open("wb") as file:
        file.truncate(2**31 + 1)
    (folder / "long.csv").write_text("image,caption\na.jpg," + "x" * 10_001)
    return {
        "LIMNER_MAX_IMAGE_MEGAPIXELS": ["caption", folder / "huge.png"],
        "LIMNER_MAX_FRAME_MEGAPIXELS": ["caption", folder / "huge.y4m", "--segments"],
        "LIMNER_MAX_ANNOTATION_MIB": ["inspect", folder / "huge.json"],
        "LIMNER_MAX_CAPTION_CHARACTERS": ["score", folder / "long.csv", "--references", folder / "long.csv"],
    }


# The child sets its own limit, since code between fork and exec can deadlock where there are threads.
IN_2_GB = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from limner.cli import main
main()
"""


def run_in_2_gb(arguments):
    return subprocess.run(
        [sys.executable, "-c", IN_2_GB, *arguments],
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each core's thread would reserve address space
    )
