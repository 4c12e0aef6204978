"""Turns drafts into the wordings that the reviewer chooses among: each draft, and each cut of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from limner.concepts.evidence import Evidence
from limner.drafts import Draft
from limner.english import people
from limner.english.phrases import Part, as_text, cut, split_parts, with_phrases


@dataclass(frozen=True)
class Cut:
    """The first `length` words of the draft at `place`."""

    draft: Draft
    place: int
    length: int

    @cached_property
    def parts(self) -> list[Part]:
        return cut(self.draft.parts, self.length)

    @cached_property
    def text(self) -> str:
        return as_text(self.parts)


def prepared(drafts: Sequence[Draft], gender: bool, fixed: int) -> list[Draft]:
    """Divide each draft into phrases if its network did not, and apply the policy about people."""
    divided = (each.parts if each.is_phrased else with_phrases(each.parts) for each in drafts)
    kept = (people.parts_in_keeping(parts, gender, fixed) for parts in divided)
    return [replace(draft, parts=parts) for draft, parts in zip(drafts, kept, strict=True) if parts]


def plain_names(evidence: Evidence) -> list[Draft]:
    """Return the bare subject or, for a chart or the like, its form. The network may lack words for it."""
    name = evidence.subject.phrase if evidence.form.has_subject else evidence.form.phrase
    return [Draft(split_parts(name), 1.0, source="name")]


def cuts_of(drafts: Sequence[Draft], fixed: int = 0) -> list[Cut]:
    """Return every way to stop a draft. None falls within the first `fixed` words, which are the user's."""
    return [
        Cut(draft, place, length)
        for place, draft in enumerate(drafts)
        for length in range(max(fixed, 1), len(draft.parts) + 1)
        if length == len(draft.parts) or draft.parts[length].opens_phrase
    ]


def distinct(cuts: Sequence[Cut]) -> list[Cut]:
    """Keep the first of those that read the same."""
    return list({each.text: each for each in reversed(cuts)}.values())[::-1]
