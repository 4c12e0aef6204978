"""Decides where a file's XMP goes, whether it may be written, and writes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from limner.errors import MediaError, first_line
from limner.media.reader import open_regular_file
from limner.metadata import xmp
from limner.metadata.devices import is_by_a_device
from limner.metadata.embedded_xmp import SIGNATURES, find_slot, without_placeholder
from limner.metadata.facts import Facts, read_facts
from limner.metadata.sidecar_names import SidecarNames
from limner.metadata.takeout import Takeout
from limner.store.files import current_stamp
from limner.store.user_files import Bounds, check_rewritable, write_user_file


class XmpFiles:
    """With `embed`, a JPEG or a PNG holds its own XMP. Any other file has a sidecar."""

    def __init__(self, full_names: bool, embed: bool, bounds: Bounds) -> None:
        self.names = SidecarNames(".xmp", lambda _: True, full_names)
        self._embed, self._bounds, self._takeout = embed, bounds, Takeout()

    def embeds_in(self, media: Path) -> bool:
        if not self._embed:
            return False
        with open_regular_file(media) as file:
            return file.read(8).startswith(SIGNATURES)

    def facts_of(self, media: Path) -> Facts:
        return read_facts(media, self._takeout)

    def words_of_people(self, media: Path) -> list[str]:
        """Return the descriptions that a new one would replace or hide, but for those by Limner's models."""
        facts = self.facts_of(media)
        return list(dict.fromkeys(self.in_place(media, but_ours=True) + facts.by_people + facts.corrections))

    def is_taken(self, media: Path) -> bool:
        """Whether there is a person's description anywhere, or any at all where a new one would go."""
        return bool(self.in_place(media, but_ours=False) or self.words_of_people(media))

    def in_place(self, media: Path, but_ours: bool) -> list[str]:
        """Return the descriptions in the very packets that `write` would change. Damage is a MediaError."""
        texts = xmp.Packet(_read(self.names.sidecar_of(media))).descriptions(but_ours)
        if self.embeds_in(media):
            with _blaming(media):
                texts += xmp.Packet(find_slot(media.read_bytes()).packet).descriptions(but_ours)
        return [text for text in texts if not is_by_a_device(text)]

    def write(self, media: Path, wording: xmp.Wording, facts: Facts) -> bool:
        """Write a caption and its keywords. Return whether anything changed."""
        has_placeholder = facts.sources[-1].has_placeholder
        over = has_placeholder and not self.embeds_in(media)
        wording = wording._replace(present=facts.keywords, paths=facts.paths, over_placeholder=over)
        return self._edit(media, partial(xmp.with_description, wording=wording), has_placeholder)

    def take_back(self, media: Path) -> bool:
        """Remove the descriptions that Limner wrote. Return whether there were any."""
        return self._edit(media, xmp.without_ours)

    def _edit(self, media: Path, edit: Callable[[bytes], bytes], clears_placeholder: bool = False) -> bool:
        embeds, sidecar = self.embeds_in(media), self.names.sidecar_of(media)
        stamp, old = current_stamp(str(sidecar)), _read(sidecar)
        # An earlier description in a sidecar would hide the one in the file, so it is replaced too.
        new = edit(old) if not embeds or xmp.Packet(old).descriptions() else old
        if new != old:  # Refuse now, while the picture is untouched.
            self._bounds.check(sidecar, media)
            if stamp is not None:
                check_rewritable(sidecar)
        with _blaming(media):
            has_changed = embeds and self._write_into(media, edit, clears_placeholder)
        if new != old:
            write_user_file(sidecar, new, replace=stamp is not None, picture=media, stamp=stamp)
        return has_changed or new != old

    def _write_into(self, media: Path, edit: Callable[[bytes], bytes], clears_placeholder: bool) -> bool:
        stamp, old = current_stamp(str(media)), media.read_bytes()
        slot = find_slot(without_placeholder(old) if clears_placeholder else old)
        if (packet := edit(slot.packet)) == slot.packet and slot.content == old:
            return False
        try:
            self._bounds.check(media, media)
            write_user_file(media, slot.filled_with(packet), stamp=stamp)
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
