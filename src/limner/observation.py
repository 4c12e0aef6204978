"""All that is known of one image or clip. Each part is computed when it is first asked for, and only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from limner.concepts.evidence import Evidence
from limner.concepts.index import ConceptIndex
from limner.concepts.match import Match
from limner.concepts.tagger import Tagger
from limner.concepts.word_probe import WordProbe
from limner.encoder.images import Embedding, Frames
from limner.reading.picture import Picture
from limner.reading.reader import Reading, read_picture


@dataclass(frozen=True)
class Senses:
    """What a model can find out about a picture, beyond its embedding.

    Attributes:
        index: Opens the concepts, as the model's backbone embeds them.
        embed: Gives the unit vector of another image.
        has_check: Whether the model's words are checked against the concepts.
        tagger: Opens the tagger and, if it knows the model's backbone, its probe.
    """

    index: Callable[[], ConceptIndex]
    embed: Callable[[Image.Image], np.ndarray]
    has_check: bool
    tagger: Callable[[], tuple[Tagger, WordProbe | None]]


@dataclass(eq=False)
class Observation:
    """A vision-language model has its own image tower inside, so for it there is no `embedding`.

    Attributes:
        source: The frames or, if the caller gave only that, the embedding.
        reading: The text in the picture, once `read` has been called.
    """

    source: Frames | Embedding
    embedding: Embedding | None = None
    senses: Senses | None = None
    reading: Reading | None = field(default=None, init=False)
    _evidence: dict[WordProbe | None, Evidence] = field(default_factory=dict, init=False)

    @property
    def frames(self) -> Frames:
        assert isinstance(self.source, Frames)
        return self.source

    @property
    def embedded(self) -> Embedding:
        assert self.embedding
        return self.embedding

    @cached_property
    def match(self) -> Match:
        """How well each concept fits, and the picture's form."""
        return match_together([self])[0]

    @property
    def evidence(self) -> Evidence | None:
        """What the picture supports, or None if the model has no check."""
        return self.evidence_by(self.senses.tagger()[1]) if self.senses and self.senses.has_check else None

    def evidence_by(self, probe: WordProbe | None) -> Evidence:
        """A model may have a probe of its own, beside the tagger's."""
        if probe not in self._evidence:
            self._evidence[probe] = Evidence(self.match, probe)
        return self._evidence[probe]

    def is_likely(self, name: str) -> bool:
        """Whether a word or a name is likelier than not to be true of the picture."""
        assert self.senses
        tagger, probe = self.senses.tagger()
        return bool(tagger.chances(self.evidence_by(probe), [name])[0] >= 0.5)

    @cached_property
    def picture(self) -> Picture:
        """The image as reading sees it."""
        assert self.frames.original
        embed = self.senses.embed if self.senses else None
        return Picture(self.frames.pixels[0], self.frames.original, self.evidence, embed)

    def read(self, is_thorough: bool) -> Reading:
        """Read the text in an image. Raises MediaError if its file has gone meanwhile."""
        self.reading = self.reading or read_picture(self.picture, is_thorough)
        return self.reading

    @property
    def is_scene(self) -> bool:
        """Whether it depicts something, and is no chart, screen, page or poster."""
        return self.match.form.has_subject and not (self.reading and self.reading.form)


def match_together(seen: Sequence[Observation]) -> list[Match]:
    """Return the `match` of each of a model's pictures, and read the concepts once for all that lack it."""
    if new := [each for each in seen if "match" not in vars(each)]:
        assert new[0].senses
        index, vectors = new[0].senses.index(), np.stack([each.embedded.vector for each in new])
        for each, vector, cosines in zip(new, vectors, index.cosines(vectors), strict=True):
            each.match = Match(vector, index, each.embedded.is_blank, cosines)
    return [each.match for each in seen]
