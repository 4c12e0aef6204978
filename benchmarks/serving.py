"""Load a server on loopback with 32 clients, one upload in ten being junk, beside the command line.

    python benchmarks/serving.py PHOTOS LIBRARY

A last round also searches LIBRARY, a library's file. It needs Linux and httpx, and exits with 1 if a
target is missed.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx
from processes import run

CLIENTS, THROUGHPUT_TARGET, GROWTH_TARGET = 32, 0.9, 1.1
SEARCH_TARGET = 3  # A search during the uploads may take this many times as long as one alone.


def command_line(photos: list[Path]) -> tuple[dict[str, str], float]:
    """Its captions, and its seconds a photo with the start taken off."""
    command = ["-m", "limner", "caption", "--format", "jsonl"]
    few, whole = run(*command, *photos[:8]), run(*command, *photos)
    records = map(json.loads, whole.output.splitlines())
    return {Path(each["path"]).name: each["caption"] for each in records}, (whole.seconds - few.seconds) / (
        len(photos) - 8
    )


def load(client: httpx.Client, photos: list[Path], expected: dict[str, str]) -> tuple[Counter, float]:
    uploads = [(path.name, path.read_bytes()) for path in photos]
    for place in range(len(uploads) // 9):
        uploads.insert(10 * place, (f"junk-{place}.jpg", b"junk" * 1000))

    def send(upload: tuple[str, bytes]) -> str:
        answer, name = client.post("/v1/captions", files={"file": upload}), upload[0]
        if answer.status_code == 200:
            is_its_own = (answer.json()["path"], answer.json()["caption"]) == (name, expected.get(name))
            return "captioned" if is_its_own else "wrong caption"
        return (
            "junk refused"
            if answer.status_code == 422 and name not in expected
            else f"status {answer.status_code}"
        )

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        outcomes = Counter(pool.map(send, uploads))
    return outcomes, (time.perf_counter() - started) / len(photos)


def search_slowdown(client: httpx.Client, photos: list[Path], expected: dict[str, str]) -> float:
    def search() -> float:
        time.sleep(0.2)
        return (
            client.get("/v1/search", params={"q": "a red bicycle", "n": 60})
            .raise_for_status()
            .elapsed.total_seconds()
        )

    alone, busy = median(search() for _ in range(15)), []
    with ThreadPoolExecutor(1) as pool:
        uploads = pool.submit(load, client, photos, expected)
        while not uploads.done():
            busy.append(search())
    print(f"a search: {1000 * alone:.0f} ms alone, {1000 * median(busy):.0f} ms during the uploads")
    return median(busy) / alone


def megabytes(client: httpx.Client) -> float:
    return (
        float(re.search(r"^process_resident_memory_bytes (\S+)", client.get("/metrics").text, re.M)[1])
        / 2**20
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs")
    parser.add_argument("library", type=Path)
    parser.add_argument("--count", type=int, default=108, help="photos in a round")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    photos, outcomes, ratios, sizes = sorted(given.photos.glob("*.jpg"))[: given.count], Counter(), [], []
    with subprocess.Popen(
        [sys.executable, "-m", "limner", "serve", "--port", "0", "--library", given.library],
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            url, key = next(line for line in server.stderr if "http://" in line).split()[-1].split("#key=")
            headers = {"Authorization": f"Bearer {key}"}
            with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
                for _ in range(given.rounds):
                    expected, alone = command_line(photos)
                    seen, served = load(client, photos, expected)
                    outcomes, ratios, sizes = (
                        outcomes + seen,
                        [*ratios, alone / served],
                        [*sizes, megabytes(client)],
                    )
                    print(
                        f"command line {1 / alone:.2f} a second, server {1 / served:.2f}, {sizes[-1]:.0f} MB",
                        flush=True,
                    )
                slowdown = search_slowdown(client, photos, expected)
        finally:
            server.terminate()
    ratio = sorted(ratios)[len(ratios) // 2]
    print(f"{dict(outcomes)}; {ratio:.2f} of the command line's throughput")
    is_right = outcomes.keys() == {"captioned", "junk refused"} and slowdown <= SEARCH_TARGET
    sys.exit(
        0
        if is_right and ratio >= THROUGHPUT_TARGET and sizes[-1] <= GROWTH_TARGET * sizes[0]
        else "a target was missed"
    )


if __name__ == "__main__":
    main()
