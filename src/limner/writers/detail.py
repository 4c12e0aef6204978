"""Asks a vision-language model to describe pictures in a few sentences."""

from collections.abc import Sequence
from typing import Protocol

from PIL import Image

from limner.drafts import Choice, Draft, Drafts
from limner.english import templates
from limner.observation import Observation
from limner.reading.lines import in_rows

DETAIL_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
_BATCH = 16
_SURE_CONCEPT = 0.7


class Answering(Protocol):
    name: str

    def continue_answers(
        self,
        pictures: Sequence[Image.Image],
        prompts: Sequence[str],
        openings: Sequence[str],
        sentences: Sequence[int],
    ) -> list[Draft]: ...


def write_detail(model: Answering, captioned: Sequence[tuple[Observation, Choice]]) -> list[Drafts]:
    """Take pictures whose text has been read, each with its short caption."""
    answers = []
    for start in range(0, len(captioned), _BATCH):
        batch = captioned[start : start + _BATCH]
        answers += model.continue_answers(
            [seen.picture.original() for seen, _ in batch],
            [_prompt(seen) for seen, _ in batch],
            [
                templates.SCENE_OPENING if seen.is_scene else templates.opening_with(short.drafts[0].text)
                for seen, short in batch
            ],
            # Where the short caption opens the answer, it is the first sentence.
            [templates.DETAIL_SENTENCES - (not seen.is_scene) for seen, _ in batch],
        )
    return [
        Drafts([answer], model.name, lengthens=short)
        for answer, (_, short) in zip(answers, captioned, strict=True)
    ]


def _prompt(seen: Observation) -> str:
    """A small model repeats any hint, so it gets only the concepts that are very likely true."""
    assert seen.evidence and seen.reading
    evidence = seen.evidence
    best = dict.fromkeys([evidence.subject, *list(evidence.shares)[:2]]) if seen.is_scene else ()
    return templates.detail_prompt(
        [each.name for each in best if evidence.of_concept(each) >= _SURE_CONCEPT],
        [each.text for row in in_rows(seen.reading.lines) for each in row if each.has_word],
    )
