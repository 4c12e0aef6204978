"""The check of a clip. Its frames may show several scenes, which their mean supports less surely."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from limner.concepts.forms import Form
from limner.english.phrases import Part
from limner.english.words import HEARD, PEOPLE, Role
from limner.review.check import Check, is_same

_LEAST = 0.55
_LEAST_FOR_SETTINGS = 0.6
_LEAD_FOR_FORMS = 0.025  # Television and films are rather like screenshots too.
_MOST_SETTINGS, _ENOUGH_DETAILS = 2, 4


class ClipCheck(Check):
    """It cuts less than that of a photo, and adds the settings that the probe is sure of."""

    detail_worth = 0.9

    @cached_property
    def _least(self) -> float:
        return _LEAST

    @property
    def _form(self) -> Form:
        form = self.evidence.form
        if not form.has_subject and form.lead < _LEAD_FOR_FORMS:
            return replace(form, name="photo", has_subject=True)
        return replace(form, phrase=form.phrase.replace("screenshot", "screen recording"))

    def _shorten(self, draft: Sequence[Part]) -> list[Part]:
        """Captions of clips tell what someone does and seldom where, so often only "a person" is left."""
        parts = super()._shorten(draft)
        if self.fixed or not any(each.word in PEOPLE for each in parts[:4]):
            return parts
        added = 0
        for link, *rest in self._settings:
            said = [each for each in parts if each.role != Role.FUNCTION]
            if added == _MOST_SETTINGS or len(said) >= _ENOUGH_DETAILS:
                break
            is_new = not any(is_same(new, old) for new in rest if new.role != Role.FUNCTION for old in said)
            if is_new and link.word not in (each.word for each in parts):
                parts, added = [*parts, link, *rest], added + 1
        return parts

    @cached_property
    def _settings(self) -> list[list[Part]]:
        """Return the phrases, such as "in a kitchen", that are likely to be true, likeliest first."""
        assert self.evidence.probe
        found = []
        for phrase in self.evidence.probe.settings:
            truth = min(map(self.evidence.of_word, phrase.nouns))
            if truth >= _LEAST_FOR_SETTINGS and HEARD.isdisjoint(phrase.nouns):
                noun = Part(" ".join(phrase.nouns), role=Role.NOUN, truth=truth)
                found.append([*(Part(each, role=Role.FUNCTION) for each in phrase.opening), noun])
        return sorted(found, key=lambda parts: -parts[-1].truth)
