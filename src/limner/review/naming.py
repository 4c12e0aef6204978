"""Puts the names of the subjects that were recognised into the general model's reviewed captions.

The network writes of "a corgi", and those words give way to "Rex the corgi". So a name is never misspelled,
and the rest of the sentence is checked like any other.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from limner.config import Subject
from limner.drafts import Draft, Drafts
from limner.english.mentions import in_place_of_nouns, in_place_of_opening
from limner.english.names import names_in
from limner.english.phrases import claims_something, split_parts
from limner.english.wording import split_words
from limner.options import CaptionOptions

_SUPPORT_FOR_SCENE = 0.8  # A caption may lose this much of its support, as a factor, by telling of the scene.
_SPARE = 80  # Wordings that differ only in the subject become one, and a name may make one too long.

Checked = Callable[[Drafts, CaptionOptions], list[Draft]]


def with_subjects(drafts: Drafts, options: CaptionOptions, checked: Checked) -> list[Draft]:
    """`checked` reviews drafts. Under the user's rules on words, a caption may have to go without a name."""
    options = replace(options, read=False, detail=False, detail_below=None, detail_model=None)
    plain = checked(drafts, _with_spare(options))
    if not plain or names_in(options.prefix, [each.name for each in drafts.subjects]):
        return plain[: options.count]

    for subjects in (drafts.subjects, [each.by_name_alone() for each in drafts.subjects]):
        for wordings in _named(drafts, plain, subjects, options, checked):
            named: dict[str, Draft] = {}
            for each in wordings:
                each = _as_sentence(each, subjects) if drafts.decoding.sentences else each
                if options.word_rules.is_kept_by(each.text):
                    named.setdefault(each.text, replace(each, source="named"))
            if found := list(named.values()):
                return (found if options.sample else _with_scene_first(found, subjects))[: options.count]
    return plain[: options.count]


def _with_spare(options: CaptionOptions) -> CaptionOptions:
    return options if options.sample else replace(options, count=options.count + _SPARE)


def _named(
    drafts: Drafts,
    plain: Sequence[Draft],
    subjects: Sequence[Subject],
    options: CaptionOptions,
    checked: Checked,
) -> Iterator[list[Draft]]:
    """Yield wordings with the names, by each of three ways in turn. `plain` has those without, best first."""
    found = [(each, in_place_of_nouns(each.parts, subjects, drafts.fixed)) for each in plain]
    if found[0][1] or options.prefix:
        yield [replace(each, parts=parts) for each, parts in found if parts]
    if options.prefix:
        return

    # The best caption does not speak of the subjects, so the network is made to open with them.
    assert drafts.draft_again
    opening = " and ".join(each.stand_in for each in subjects)
    steered = replace(options, prefix=opening, banned=(), max_words=None)
    opened = checked(drafts.draft_again(steered), _with_spare(steered))
    found = [(each, in_place_of_opening(each.parts, subjects, len(opening.split()))) for each in opened]
    yield [replace(each, parts=parts) for each, parts in found if parts]

    alone = " and ".join(each.mention for each in subjects) + "." * drafts.decoding.sentences
    yield [replace(plain[0], parts=split_parts(alone))]


def _with_scene_first(found: list[Draft], subjects: Sequence[Subject]) -> list[Draft]:
    """The reviewer is content with "a white poodle", but the name alone tells its owner nothing new."""
    mentioned = {word for each in subjects for word in split_words(each.mention)}

    def tells_more(draft: Draft) -> bool:
        is_safe = (draft.support or 0) >= _SUPPORT_FOR_SCENE * (found[0].support or 0)
        return is_safe and any(claims_something(each) for each in set(split_words(draft.text)) - mentioned)

    best = next(filter(tells_more, found), found[0])
    return [best, *(each for each in found if each is not best)]


def _as_sentence(draft: Draft, subjects: Sequence[Subject]) -> Draft:
    """A name keeps its own first letter, as "iRobot" does."""
    first, *rest = draft.parts
    if any(each.name.split()[0] == first.text.rstrip(".,") for each in subjects):
        return draft
    return replace(draft, parts=[replace(first, text=first.text[0].upper() + first.text[1:]), *rest])
