"""The one review. It takes any writer's drafts of a picture, and gives the captions with their support."""

from dataclasses import replace
from functools import partial

from limner.drafts import Choice, Draft, Drafts
from limner.english import people
from limner.english.sentences import split_sentences
from limner.english.wording import as_sentence, with_capitals_of, with_names
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.review.check import Check
from limner.review.detail import with_detail
from limner.review.naming import with_subjects
from limner.review.quoting import with_quotation
from limner.review.trimming import trimmed


def review(drafts: Drafts, seen: Observation, options: CaptionOptions) -> Choice:
    """Raises MediaError if the picture's text is to be read, and its file has gone meanwhile."""
    if drafts.lengthens:
        return with_detail(drafts, seen, options)
    seen = drafts.scene or seen
    checked = partial(_within_rules, seen)
    found = with_subjects(drafts, options, checked) if drafts.subjects else checked(drafts, options)
    if (
        drafts.has_users_names
        and seen.evidence
        and options.may_be_cut
        and not options.word_rules.limits_words
    ):
        found = trimmed(found, seen.is_likely)
    choice = Choice(found, seen.match.form.name if drafts.probe else None, drafts.model)
    if found and options.read and seen.source.kind == "image":
        reading = seen.read(is_thorough=options.wants_detail(found[0].support, choice.form))
        choice = with_quotation(choice, reading, options, drafts.is_long)
    return choice


def _within_rules(seen: Observation, drafts: Drafts, options: CaptionOptions) -> list[Draft]:
    found = _checked(drafts, seen, options.without_rules() if drafts.under_rules else options)
    if drafts.under_rules and not all(options.all_rules.is_kept_by(each.text) for each in found):
        return _checked(drafts.under_rules(), seen, options)
    return found


def _checked(drafts: Drafts, seen: Observation, options: CaptionOptions) -> list[Draft]:
    found = list(drafts.found)
    if drafts.reviewer and found:
        check = Check(drafts, seen.evidence_by(drafts.probe), drafts.reviewer)
        found = check.best(options) if drafts.decoding.check else check.rated()
    elif drafts.decoding.check:  # Nothing can rate these words, but the policy about people needs no probe.
        found = [_in_keeping(each, drafts.fixed, options) for each in found]
    return [_spelled(each, drafts, options) for each in found[: options.count]]


def _in_keeping(draft: Draft, fixed: int, options: CaptionOptions) -> Draft:
    """The user's own rules on words come first: with "person" banned, a man stays one."""
    for gender in (options.gender, True):
        sentences: list[str] = []
        for each in split_sentences(draft.text):
            sentences.append(
                people.in_keeping(each, gender, max(0, fixed - len(" ".join(sentences).split())))
            )
        if replace(options.word_rules, min_words=0).is_kept_by(" ".join(sentences)):
            break
    return draft.respelled(" ".join(sentences))


def _spelled(draft: Draft, drafts: Drafts, options: CaptionOptions) -> Draft:
    """Give a draft the capitals and the full stop that a network does not learn, and a part for each word."""
    decoding = drafts.decoding
    text = as_sentence(with_names(decoding.names, draft.text)) if decoding.sentences else draft.text
    return draft.respelled(with_capitals_of(options.prefix, text))
