"""Finds the named subjects of a fine-tune's pictures, and fits the arrays by which they are recognised."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from statistics import fmean

import numpy as np

from limner.concepts.subjects import cell_directions, prototype
from limner.config import Subject
from limner.drafts import Draft
from limner.encoder.images import unit_length
from limner.english.concepts import Concept, are_related, concepts_by_name, lineage, named_concepts
from limner.english.mentions import first_noun
from limner.english.names import Lexicon, Mention
from limner.english.wording import split_words
from limner.english.words import LINKS, PERSON_NOUNS
from limner.loading.judges import open_probe
from limner.observation import Observation
from limner.store.model_folder import BUILT_IN, StoredModel, open_model
from limner.text import name_some

log = logging.getLogger(__name__)

Groups = Mapping[tuple[str, ...], np.ndarray]  # the directions of the photos that have just these names

# A new photo may be this much less like a subject than its own photos are, within these limits. Other dogs
# of the breed seldom reach the lower one, and one subject in another place seldom falls below the upper.
_MARGIN, _LEAST, _MOST = 0.2, 0.55, 0.65
_LEAST_FOR_ONE_PHOTO = 0.6
MOST_PHOTOS = 100  # of each group
_CELLS_A_PHOTO = 3
_ENOUGH_PHOTOS = 3
_LEAST_SHARE = 0.05
_PERSON, _WORDS_FOR_PERSON = "a person", ("baby", "boy", "child", "girl", "man", "person", "woman")


def lexicon_of(model: StoredModel) -> Lexicon:
    probe, tokenizer = open_probe(model), model.tokenizer
    roles = {term: probe.role(term) for term in probe.terms}
    return Lexicon(roles, lambda word: len(tokenizer.encode_word(word)) == 1)


def describe_subject(
    mention: Mention, seen: Sequence[Observation], captions: Sequence[str], drafts: Sequence[Draft]
) -> Subject:
    """Work out what the general model calls a subject, from its photos, their captions and its own drafts."""
    own = split_words(f"{mention.before} {mention.after}")
    around = {word for each in captions for word in _apart_from(mention, split_words(each))} - set(own)
    fitting = _fitting_concepts(seen, around)
    may_be_person = (
        not own and around.isdisjoint(PERSON_NOUNS) and not (fitting and fitting[0].kind == "animal")
    )
    if not PERSON_NOUNS.isdisjoint(own[-1:]) or (
        may_be_person and fmean(each.is_likely("person") for each in seen) >= 0.5
    ):
        return Subject(name=mention.name, mention=mention.text, stand_in=_PERSON, nouns=_WORDS_FOR_PERSON)

    # A thing that is merely beside the subject must not get its name, so only the best concept's kin count.
    theirs = next(filter(None, reversed(named_concepts(own))), None)
    related = [each for each in fitting if theirs and are_related(each, theirs)]
    things = [each for each in fitting if each.kind != "place"]
    best = next(chain(related, things, fitting), theirs or concepts_by_name()["toy"])
    nouns = {_last_word(each) for kind in (best, theirs) if kind for each in lineage(kind)}
    nouns |= set(own[-1:]) - LINKS
    # The model may take it for something else, as a candle for a jar. It writes best of what it sees.
    mistaken = Counter(first_noun(each.parts) for each in drafts if nouns.isdisjoint(split_words(each.text)))
    for noun, count in mistaken.most_common(1):
        if noun and noun not in around and 2 * count >= len(drafts):
            best, nouns = concepts_by_name()[noun.lower()], nouns | {noun.lower()}
    return Subject(name=mention.name, mention=mention.text, stand_in=best.phrase, nouns=tuple(sorted(nouns)))


def _fitting_concepts(seen: Sequence[Observation], around: set[str]) -> list[Concept]:
    """Return the concepts that fit the photos, best first, but for those that the captions put around."""
    shares: dict[Concept, float] = defaultdict(float)
    for each in seen:
        for concept, share in each.evidence_by(None).shares.items():
            shares[concept] += share / len(seen)
    return [
        concept
        for concept in sorted(shares, key=shares.__getitem__, reverse=True)
        if shares[concept] >= _LEAST_SHARE
        and concept.kind not in ("person", "activity")
        and around.isdisjoint(map(_last_word, lineage(concept)))
    ]


def _last_word(concept: Concept) -> str:
    return concept.name.rpartition(" ")[2].lower()


def _apart_from(mention: Mention, words: Sequence[str]) -> list[str]:
    """Leave out the name, and "a dog" in "Rex is a dog" and in "Rex, a dog"."""
    name = split_words(mention.name)
    rest = words[words.index(name[-1]) + 1 :] if name and name[-1] in words else []
    rest = rest[1:] if rest[:1] == ["is"] else rest
    said = rest[: next((at for at, each in enumerate(rest) if each in LINKS), None)]
    return [each for each in words if each not in name and not (said[:1] in (["a"], ["an"]) and each in said)]


def fit_recogniser(
    photos: Groups, grids: Mapping[tuple[str, ...], Sequence[np.ndarray]], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the arrays of a `Recogniser`. `grids` has those of some photos of each group."""
    mean = open_model(BUILT_IN["image"]).read_weights()["inputs.grid.mean"].astype(np.float32)
    cells = [_recurring([cell_directions(each, mean) for each in grids[group]]) for group in photos]
    return {
        "photos": np.concatenate(list(photos.values())).astype(np.float16),
        "photo_groups": np.repeat(np.arange(len(photos)), list(map(len, photos.values()))),
        "group_least": np.array(list(map(_least, photos.values())), np.float32),
        "group_subjects": np.array([[name in group for name in names] for group in photos]),
        "group_cells": np.stack(cells).astype(np.float16),
        "cell_mean": mean,
    }


def held_out_likeness(photos: np.ndarray) -> np.ndarray:
    """Return each of two or more photos' cosine with the others."""
    return np.array([each @ prototype(np.delete(photos, at, 0), each) for at, each in enumerate(photos)])


def hang_together(photos: np.ndarray) -> bool:
    """Whether they could be of one thing."""
    return len(photos) < 2 or bool(np.median(held_out_likeness(photos)) >= _LEAST)


def _least(photos: np.ndarray) -> float:
    if len(photos) == 1:
        return _LEAST_FOR_ONE_PHOTO
    return float(np.clip(np.median(held_out_likeness(photos)) - _MARGIN, _LEAST, _MOST))


def _recurring(photos: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean of the cells that recur in the other photos, as a subject does and a setting not."""
    chosen = []
    for at, cells in enumerate(photos):
        others = [*photos[:at], *photos[at + 1 :]]
        # Of a single photo, take the cells that are least like its others. The setting fills most of them.
        scores = (
            sum((cells @ each.T).max(axis=1) for each in others) if others else -cells @ cells.mean(axis=0)
        )
        chosen.append(cells[np.argsort(-np.asarray(scores))[:_CELLS_A_PHOTO]])
    return unit_length(np.concatenate(chosen).mean(axis=0))


def warn_of_weak_subjects(groups: Groups, subjects: Sequence[Subject]) -> None:
    counts: Counter[str] = Counter()
    for names, members in groups.items():
        counts.update(dict.fromkeys(names, len(members)))
    alone = {names[0]: members for names, members in groups.items() if len(names) == 1}
    problems = defaultdict(list)
    for subject in subjects:
        name = subject.name
        if counts[name] < _ENOUGH_PHOTOS:
            problems["Too few photos of %s, so new ones may go unnamed; give four of each"].append(name)
        elif name in alone and not hang_together(alone[name]):
            problems["The photos of %s are unlike each other; add some that it fills"].append(name)
        if name not in alone:
            problems["No photo shows %s alone, so it is named only in company; add some"].append(name)
        if subject.stand_in == _PERSON:
            problems["Limner does not recognise faces, so a stranger may be called %s"].append(name)
    for (one, ones), (other, others) in combinations(alone.items(), 2):
        if _are_confused(ones, others) or _are_confused(others, ones):
            message = "%s cannot be told apart, and may get each other's name or none; check their captions"
            problems[message].append(f"{one} and {other}")
    for message, affected in problems.items():
        log.warning(message, name_some(affected))


def _are_confused(own: np.ndarray, others: np.ndarray) -> bool:
    """Whether several of one subject's photos, each held out, fit another subject about as well."""
    if (own @ others.T).max() < _LEAST - _MARGIN:
        return False
    theirs = np.array([each @ prototype(others, each) for each in own])
    ours = held_out_likeness(own) - 0.05 if len(own) > 1 else _MOST + 0.1
    return bool(np.mean(theirs >= np.maximum(ours, _LEAST)) >= 0.25)
