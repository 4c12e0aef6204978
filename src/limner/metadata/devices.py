"""Tells the texts that cameras and programs write by themselves from a person's."""

import re

# Cameras and editors write these themselves, to the letter, and other programs copy them to any field.
_BY_A_DEVICE = re.compile(
    r"(?:OLYMPUS|(?:KONICA )?MINOLTA|KONICA|SAMSUNG|SANYO|KODAK|PENTAX|RICOH|TOSHIBA) "
    r"(?:DIGITAL (?:STILL )?CAMERA|Digital (?:Still )?Camera)|SONY DSC|SAMSUNG (?:CSC|CAMERA PICTURES)"
    r"|DCIM[\\/]\d{3}\w{5}(?:[\\/]\w+\.?\w*)?|Exif_JPEG_\w+|binary comment|Created with (?:The )?GIMP"
)
# A person could have typed these, so they count as a device's only in the fields where devices put them.
_IN_EXIF = {"default", "Screenshot", "DIGITAL CAMERA", "Digital Camera", "Digital StillCamera"}
# Programs keep their settings in EXIF's user comment, and sign it.
_NO_COMMENT = re.compile(
    r"[\x00-\x08\x0e-\x1f\ufffd]|^[{<\[]|^\S*[_=]\S*$|^(?=\S*\d\S*[a-z]\S*\d)[!-~]{12,}$"
    r"|(?:\w ?[:=] ?[-(]?(?:\d|null|true|false)[^;,\n]*[;,\n].*?){2}|(?:\w=\S.*?){2}"
    r"|^(?:User comments?|Normal$|LEAD Technologies|CREATOR: gd-jpeg|ACD Systems|Processed with|Lavc"
    r"|File written by Adobe|Optimized by|Compressed by|Intel\(R\)|Hisilicon|AppleMark|ASCII$)",
    re.DOTALL,
)
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:e[-+]?\d+)?")


def is_by_a_device(text: str) -> bool:
    return _BY_A_DEVICE.fullmatch(text) is not None


def is_placeholder(exif_description: str) -> bool:
    return exif_description in _IN_EXIF or is_by_a_device(exif_description)


def is_a_persons_comment(text: str) -> bool:
    return any(map(str.isalpha, text)) and not is_placeholder(text) and not _NO_COMMENT.search(text[:500])


def is_label_file(text: str) -> bool:
    """Whether a text file holds data for a program: boxes as YOLO, KITTI or DOTA list them, a class, JSON."""
    text = text.strip()
    if re.fullmatch(r"-?\d{1,3}(?:\s+-?\d{1,3})*|\{.*\}|\[\s*[\[{\d].*\]|<[?\w].*</\w+>", text, re.DOTALL):
        return True
    rows = [re.split(r"[\s,;]+", line.strip()) for line in text.splitlines()[:100] if line.strip()]
    numbers = [sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in rows]
    boxes = sum(count >= max(4, 0.6 * len(row)) for count, row in zip(numbers, rows, strict=True))
    # Some formats start with a count or a header.
    return boxes > 0 and boxes >= sum(len(row) > 1 for row in rows)
