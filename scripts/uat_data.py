"""Write the datasets that `limner train uat-shipped` needs beside MSVD, COCO and the clips' captions alone.

    python scripts/uat_data.py DATA OUT

DATA is the folder of datasets that CONTRIBUTING.md describes. The clips that the reviewer is fitted on are
left out of training, since it must see the network's real mistakes.
"""

from pathlib import Path

from mfeam_data import LABELS, folders, read, write

from limner.datasets import read_dataset


def main() -> None:
    data, out = folders(__doc__)
    judged = {data / row["file_name"].partition("#")[0] for row in read(LABELS / "clip-verdicts.jsonl.gz")}

    def is_kept(path: Path, split: str) -> bool:
        return split == "val" or (split == "train" and path not in judged)

    msrvtt = [
        {"video": str(item.path), "captions": item.captions, "split": item.split}
        for item in read_dataset(data / "msrvtt").items
        if is_kept(item.path, item.split)
    ]
    seen = [
        {"video": str(path), "caption": " | ".join(row["phrases"]), "split": row["split"]}
        for row in read(data / "seen/metadata.jsonl")
        if is_kept(path := (data / "seen" / row["file_name"]).resolve(), row["split"])
    ]
    frames = [
        {"video": str(data / row.pop("file_name")), "split": "train"} | row
        for row in read(LABELS / "frame-captions.jsonl.gz")
    ]
    # `mfeam` drafts frames of each clip too, and it has learned all of these pictures. So half will do.
    pictures = [row for row in read(data / "wide/metadata.jsonl") if row["split"] == "train"][::2]
    plain = {f"wide/{row['file_name']}": " | ".join(row["phrases"]) for row in pictures}
    full = {row["file_name"]: row["caption"] for row in read(LABELS / "full-captions.jsonl.gz")}
    for name, captions in {"stills": plain, "full-stills": full}.items():
        rows = [
            {"image": str(data / each), "caption": captions[each], "split": "train"}
            for each in plain
            if each in captions
        ]
        write(out / f"{name}.jsonl", rows)
    write(out / "msrvtt-clips.jsonl", msrvtt)
    write(out / "seen.jsonl", seen)
    write(out / "frames.jsonl", frames)
    write(out / "some-flickr30k.jsonl", read(data / "text/flickr30k.jsonl")[::10])


if __name__ == "__main__":
    main()
