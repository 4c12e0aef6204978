"""Measure how often a person's description finds its photo or clip first in a library.

    python benchmarks/retrieval.py DATA FOLDER

DATA holds flickr8k/, msrvtt/ and queries/flickr8k_german.jsonl. The libraries are kept in FOLDER. Each
item is searched for by its first description. It exits with 1 if a target is missed.
"""

import sys
from pathlib import Path
from statistics import fmean

import av
from captioning import missed, report

import limner
from limner.datasets import Item, read_dataset
from limner.media.reader import read_media

CLIPS_IN_FILM, FRAMES, SECONDS = 30, 16, 8  # Each clip's frames are shown over this many seconds.


def library_of(items: list[Item], path: Path) -> limner.Library:
    library = limner.Library(path)
    library.add([item.path for item in items])
    return library


def measure(name: str, library: limner.Library, items: list[Item], least: float) -> None:
    hits = [library.search(item.captions[0], 1)[0] for item in items]
    report(
        name,
        100 * fmean(Path(hit.path).samefile(item.path) for hit, item in zip(hits, items, strict=True)),
        least=least,
    )
    print(f"    of {len(items)} queries, {fmean(hit.is_good for hit in hits):.0%} had a good hit")


def write_film(items: list[Item], path: Path) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAMES // SECONDS, {"crf": "18"})
        stream.width, stream.height = 320, 240
        for item in items:
            for frame in read_media(item.path, FRAMES).frames:
                container.mux(stream.encode(av.VideoFrame.from_image(frame.resize((320, 240)))))
        container.mux(stream.encode())


def main(data: Path, folder: Path) -> None:
    photos = read_dataset(data / "flickr8k").with_media("val")
    library = library_of(photos, folder / "photos.db")
    measure("Flickr8k val, in English", library, photos, 66)
    measure("in German", library, read_dataset(data / "queries/flickr8k_german.jsonl").with_media("val"), 45)

    clips = read_dataset(data / "msrvtt")
    measure(
        "MSR-VTT test",
        library_of(clips.with_media("test"), folder / "clips.db"),
        clips.with_media("test"),
        50,
    )

    joined = clips.with_media("val")[::2][:CLIPS_IN_FILM]
    if not (film := folder / "film.mp4").exists():
        write_film(joined, film)
    library = limner.Library(folder / "film.db")
    library.add(film)
    hits = [library.search(item.captions[0], 1)[0] for item in joined]
    is_right = [(hit.start + hit.end) / 2 // SECONDS == place for place, hit in enumerate(hits)]
    report("the right clip of a film", 100 * fmean(is_right), least=70)
    sys.exit("a target was missed" if missed else 0)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
