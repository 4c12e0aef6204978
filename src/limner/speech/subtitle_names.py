"""Finds the subtitle files that belong to a video, by the names that players and downloaders give them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from limner.media.walk import is_media_name

_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".sbv", ".sub", ".smi")
_ARTWORK = (".jpg", ".jpeg", ".png", ".webp")
_FOLDERS = ("subs", "subtitles")
# After a dot, anything may label a subtitle file. After another mark, only these do: film_en.srt is the
# film's, and film_two.srt is another's.
_LABELS = """
ar ara arabic cs cze ces czech da dan danish de deu ger german deutsch el gre ell greek en eng english
es spa spanish fi fin finnish fr fra fre french he heb hebrew hi hin hindi hu hun hungarian id ind indonesian
it ita italian ja jp jpn japanese ko kor korean nl nld dut dutch no nor norwegian pl pol polish
pt por portuguese ro ron rum romanian ru rus russian sv swe swedish th tha thai tr tur turkish
uk ukr ukrainian vi vie vietnamese zh chi zho chs cht chinese hans hant us gb br cn tw
auto generated cc sdh forced sub subs subtitles captions transcript
"""
_LABEL = f"(?:{'|'.join(_LABELS.split())})"
# Two digits after the dot go on with a date or a number, as in 2019.07.14.srt.
_ENDING = re.compile(rf"|\.(?!\w*\d\d).*|(?:[ _(\[-]+{_LABEL}[)\]]*)+(?:\..*)?")
_PARTIAL = re.compile(r"\b(?:forced|signs)\b")


class SubtitleFolder:
    """The subtitle files of the videos in one folder. It is listed once, for all of them."""

    def __init__(self, folder: Path) -> None:
        entries = _listed(folder)
        self._found: dict[str, list[Path]] = defaultdict(list)  # by a video's name, or by its stem
        beside = list(_subtitles(entries))
        subfolders = [_listed(each.path) for each in entries if each.name.lower() in _FOLDERS]
        if not (beside or subfolders):
            return
        media = [_folded(each.name) for each in entries if is_media_name(each.name)]
        self._owners = {*media, *(_stem(name) for name in media)}
        # A file in Subs/ that names no video, such as English.srt, is that of the folder's only one.
        videos = [name for name in media if not name.endswith(_ARTWORK)]
        only = videos[0] if len(videos) == 1 else ""
        for path in beside:
            self._found[self._owner_of(path)].append(path)
        for inner in subfolders:
            for path in _subtitles(inner):
                self._found[self._owner_of(path) or only].append(path)
            for each in inner:
                if _folded(each.name) in self._owners:
                    self._found[_folded(each.name)] += _subtitles(_listed(each.path))

    def files_of(self, video: Path) -> list[Path]:
        name = _folded(video.name)
        return sorted(path for key in {name, _stem(name)} for path in self._found.get(key, ()))

    def _owner_of(self, subtitles: Path) -> str:
        """The longest name wins, so that film.2.srt is film.2.mp4's and not film.mp4's."""
        name = _stem(_folded(subtitles.name))
        for length in range(len(name), 0, -1):
            if name[:length] in self._owners and _ENDING.fullmatch(name[length:]):
                return name[:length]
        return ""


def is_partial(label: str) -> bool:
    """Whether a file's or a track's label says that it holds only signs and the lines in another language."""
    return bool(_PARTIAL.search(label.lower().replace("_", " ")))


def _listed(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [each for each in entries if not each.name.startswith(".")]
    except OSError:
        return []


def _subtitles(entries: list[os.DirEntry[str]]) -> Iterator[Path]:
    return (Path(each.path) for each in entries if each.name.lower().endswith(_SUFFIXES))


def _folded(name: str) -> str:
    """A camera writes FILM.MP4, and a Mac writes an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name
