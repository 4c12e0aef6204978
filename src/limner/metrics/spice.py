"""SPICE (Anderson et al. 2016), through the official jar. Captions reach it only in a JSON file."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from limner.environment import limit
from limner.errors import LimnerError, UsageError, first_line, install_hint
from limner.metrics.official import official_folder

_CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
_CORENLP_ADDRESS = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"
_JAVA_VERSIONS = range(8, 15)  # The jar needs the JavaScript engine that Java 15 dropped.


def spice(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
    """Return each candidate's F-score over all tuples. The sentences must be tokenised already."""
    command = spice_command()
    seconds = limit("LIMNER_SPICE_SECONDS", 600 + len(candidates))
    with tempfile.TemporaryDirectory(prefix="limner-spice-") as folder:
        source, target = Path(folder, "input.json"), Path(folder, "output.json")
        source.write_text(spice_input(candidates, references), encoding="ascii")
        try:
            done = _run([*command, str(source), "-out", str(target), "-silent"], seconds, folder)
        except subprocess.TimeoutExpired:
            raise LimnerError(
                f"SPICE did not finish in {seconds} s; set LIMNER_SPICE_SECONDS to wait longer"
            ) from None
        if done.returncode or not target.exists():
            lines = done.stdout.strip().splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if re.search("Exception|Error", line)), lines[-1])
            raise LimnerError(f"SPICE failed: {cause.strip()}")
        return parse_spice_output(target.read_bytes(), len(candidates))


def spice_command() -> list[str]:
    """Return the start of SPICE's command line, or raise one error that names everything that is missing."""
    if (package := official_folder()) is None:
        raise UsageError(f"SPICE needs the official jar: {install_hint('spice')}")
    home = package / "spice"
    corenlp = Path(os.environ.get("LIMNER_CORENLP") or home / "lib").expanduser().absolute()
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(java_home, "bin") if java_home else None)
    version = _java_version(java) if java else None
    missing = []
    if version not in _JAVA_VERSIONS:
        found = f"found {version}" if version else "none found"
        missing.append(f"Java 8 to 14 ({found}: install OpenJDK 11 and set JAVA_HOME to it)")
    if absent := [name for name in _CORENLP_JARS if not (corenlp / name).is_file()]:
        missing.append(
            f"CoreNLP 3.6.0 (no {absent[0]} in {corenlp}: "
            f"unpack {_CORENLP_ADDRESS} and set LIMNER_CORENLP to its folder)"
        )
    if missing or not java:
        raise UsageError(f"SPICE needs {' and '.join(missing)}")
    jars = [home / "spice-1.0.jar", *(corenlp / name for name in _CORENLP_JARS)]
    class_path = os.pathsep.join(map(str, jars))
    return [str(Path(java).absolute()), "-Xmx8G", "-cp", class_path, "edu.anu.spice.SpiceScorer"]


def spice_input(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> str:
    """Build the jar's input. It has numbers for ids and is ASCII, so that Java's encoding cannot matter."""
    pairs = enumerate(zip(candidates, references, strict=True))
    entries = [{"image_id": number, "test": text, "refs": list(texts)} for number, (text, texts) in pairs]
    return json.dumps(entries)


def parse_spice_output(content: bytes, items: int) -> list[float]:
    try:
        found = {int(entry["image_id"]): float(entry["scores"]["All"]["f"]) for entry in json.loads(content)}
    except (ValueError, KeyError, TypeError) as error:
        raise LimnerError(f"SPICE's output cannot be read ({first_line(error)})") from None
    if lost := [number for number in range(items) if not math.isfinite(found.get(number, math.nan))]:
        raise LimnerError(f"SPICE gave no score for {len(lost)} of {items} items")
    return [found[number] for number in range(items)]


def _java_version(java: str) -> int | None:
    try:
        match = re.search(r'version "(?:1\.)?(\d+)', _run([java, "-version"], 60).stdout)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return int(match[1]) if match else None


def _run(command: list[str], seconds: int, folder: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        cwd=folder,
        timeout=seconds,
        check=False,
    )
