"""Decides where a file's XMP goes, whether it may be written, and writes it."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from limner.errors import MediaError
from limner.media.reader import open_regular_file
from limner.metadata import xmp
from limner.metadata.embedded_xmp import SIGNATURES, find_slot
from limner.metadata.facts import read_facts
from limner.metadata.sidecar_names import SidecarNames
from limner.store.files import atomic_path, current_stamp, write_atomically


class XmpFiles:
    """With `embed`, a JPEG or a PNG holds its own XMP. Any other file has a sidecar."""

    def __init__(self, full_names: bool, embed: bool) -> None:
        self.names = SidecarNames(".xmp", lambda _: True, full_names)
        self._embed = embed

    def embeds_in(self, media: Path) -> bool:
        if not self._embed:
            return False
        with open_regular_file(media) as file:
            return file.read(8).startswith(SIGNATURES)

    def is_taken(self, media: Path, replaces_ours: bool) -> bool:
        """Whether the file has a description that stays.

        A person's does, wherever it is. One that Limner wrote in another place does not count.
        """
        if xmp.descriptions(_read(self.names.sidecar_of(media)), but_ours=replaces_ours):
            return True
        facts = read_facts(media)
        if self.embeds_in(media) and not replaces_ours:
            with _blaming(media):
                if xmp.descriptions(find_slot(media.read_bytes()).packet):
                    return True
        return bool(facts.by_people or (facts.corrections and not replaces_ours))

    def write(self, media: Path, caption: str, keywords: Sequence[str], model: str | None) -> bool:
        """Write a caption by `model`, or by a person if that is None. Return whether anything changed."""
        # A photo manager takes these keywords in place of the file's others, so those come along.
        keywords = [*read_facts(media).keywords, *keywords] if keywords else ()
        edit = partial(xmp.with_description, caption=caption, keywords=keywords, model=model)
        embeds, sidecar = self.embeds_in(media), self.names.sidecar_of(media)
        with _blaming(media):
            has_changed = embeds and self._write_into(media, edit)
        old = _read(sidecar)
        # An earlier description in a sidecar would hide the one in the file, so it is replaced too.
        if (not embeds or xmp.descriptions(old)) and (new := edit(old)) != old:
            write_atomically(Path(os.path.realpath(sidecar)), new, replace=os.path.lexists(sidecar))
            return True
        return has_changed

    def _write_into(self, media: Path, edit: Callable[[bytes], bytes]) -> bool:
        real = Path(os.path.realpath(media))
        if not real.stat().st_mode & 0o222:
            raise MediaError("it is read-only; leave out --embed for this file")
        stamp, slot = current_stamp(str(real)), find_slot(real.read_bytes())
        if (new := edit(slot.packet)) == slot.packet:
            return False
        with atomic_path(real) as temporary:
            temporary.write_bytes(slot.filled_with(new))
            shutil.copystat(real, temporary)  # This brings the file's extended attributes along.
            os.utime(temporary)  # Backups and photo managers must see that it has changed.
            if current_stamp(str(real)) != stamp:
                raise MediaError("another program is changing it; try again")
        return True


@contextmanager
def _blaming(media: Path) -> Iterator[None]:
    try:
        yield
    except MediaError as error:
        subject = "its XMP " if error.cause.startswith("is ") else ""
        raise MediaError(subject + error.cause, str(media)) from None


def _read(sidecar: Path) -> bytes:
    if not os.path.lexists(sidecar):
        return b""
    with open_regular_file(sidecar) as file:
        return file.read()
