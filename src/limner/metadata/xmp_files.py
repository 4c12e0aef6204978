"""Decides where a file's XMP goes, whether it may be written, and writes it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from limner.errors import MediaError, first_line
from limner.media.reader import open_regular_file
from limner.metadata import xmp
from limner.metadata.embedded_xmp import SIGNATURES, find_slot
from limner.metadata.facts import is_by_a_device, read_facts
from limner.metadata.sidecar_names import SidecarNames
from limner.store.files import current_stamp
from limner.store.user_files import Bounds, check_rewritable, write_user_file


class XmpFiles:
    """With `embed`, a JPEG or a PNG holds its own XMP. Any other file has a sidecar."""

    def __init__(self, full_names: bool, embed: bool, bounds: Bounds) -> None:
        self.names = SidecarNames(".xmp", lambda _: True, full_names)
        self._embed, self._bounds = embed, bounds

    def embeds_in(self, media: Path) -> bool:
        if not self._embed:
            return False
        with open_regular_file(media) as file:
            return file.read(8).startswith(SIGNATURES)

    def is_taken(self, media: Path, replaces_ours: bool) -> bool:
        """Whether the file has a description that stays.

        A person's does, wherever it is. One that Limner wrote in another place does not count.
        """
        if self._in_place(media, but_ours=replaces_ours):
            return True
        facts = read_facts(media)
        return bool(facts.by_people or (facts.corrections and not replaces_ours))

    def words_of_people(self, media: Path) -> list[str]:
        """Return the descriptions that a new one would replace or hide, but for those by Limner's models."""
        facts = read_facts(media)
        return list(dict.fromkeys(self._in_place(media, but_ours=True) + facts.by_people + facts.corrections))

    def write(self, media: Path, caption: str, keywords: Sequence[str], model: str | None) -> bool:
        """Write a caption by `model`, or by a person if that is None. Return whether anything changed."""
        # A photo manager takes these keywords in place of the file's others, so those come along.
        keywords = [*read_facts(media).keywords, *keywords] if keywords else ()
        edit = partial(xmp.with_description, caption=caption, keywords=keywords, model=model)
        embeds, sidecar = self.embeds_in(media), self.names.sidecar_of(media)
        stamp, old = current_stamp(str(sidecar)), _read(sidecar)
        # An earlier description in a sidecar would hide the one in the file, so it is replaced too.
        new = edit(old) if not embeds or xmp.descriptions(old) else old
        if new != old:  # Refuse now, while the picture is untouched.
            self._bounds.check(sidecar, media)
            if stamp is not None:
                check_rewritable(sidecar)
        with _blaming(media):
            has_changed = embeds and self._write_into(media, edit)
        if new != old:
            write_user_file(sidecar, new, replace=stamp is not None, picture=media, stamp=stamp)
        return has_changed or new != old

    def _in_place(self, media: Path, but_ours: bool) -> list[str]:
        """Return the descriptions in the very packets that `write` would change."""
        texts = xmp.descriptions(_read(self.names.sidecar_of(media)), but_ours)
        if self.embeds_in(media):
            with _blaming(media):
                texts += xmp.descriptions(find_slot(media.read_bytes()).packet, but_ours)
        return [text for text in texts if not is_by_a_device(text)]

    def _write_into(self, media: Path, edit: Callable[[bytes], bytes]) -> bool:
        stamp, slot = current_stamp(str(media)), find_slot(media.read_bytes())
        if (new := edit(slot.packet)) == slot.packet:
            return False
        try:
            self._bounds.check(media, media)
            write_user_file(media, slot.filled_with(new), stamp=stamp)
        except PermissionError as error:
            raise MediaError(f"{first_line(error).lower()}; leave out --embed for this file") from None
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
