"""The options that steer a caption."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from limner.config import Decoding
from limner.english.wording import WordRules, split_words
from limner.errors import DataError, UsageError

_MOST_TOKENS_A_WORD = 3
_DEFAULT_KEYWORDS = 5


# Jobs compare this value when they resume, and send it to a cluster's workers as JSON. So a new option
# needs a type that JSON can hold, and a default that changes nothing.
@dataclass(frozen=True)
class CaptionOptions:
    """How captions are searched for and shown. An impossible value raises UsageError.

    Attributes:
        beam: The width of the beam search; 1 is greedy. None takes the model's own. `sample` refuses it.
        raw: Give the text as the model learned it, without a capital letter and a full stop.
        count: How many captions to find. All but the best become `Caption.alternatives`.
        sample: Draw captions at random instead of searching for the likeliest.
        seed: The seed for `sample`. The same picture and seed give the same captions.
        temperature: For `sample`. Lower values give safer captions.
        prefix: Words for the model to continue.
        banned: Words or phrases that must not appear: a sequence, or one string with commas between them.
        min_words: The fewest words that a caption may have.
        max_words: The most words that a caption may have.
        no_repeat: Whether to refuse a caption that says a thing twice. None takes the model's own setting.
        style: One of the styles that the model was trained with.
        prompt: The question for a vision-language model. Other models refuse it.
        keywords: At most how many keywords to give as `Caption.keywords`. A vocabulary implies 5.
        vocabulary: Your own keywords to choose from, in place of Limner's: a sequence, or the path of a text
            file that has one on each line. Those that share a line, with "|" between, exclude each other.
        check: Whether to cut what the picture does not support. None does so if the model has a check, in
            its default style and in its long one.
        gender: Let a checked caption say "man" or "woman", which is a guess, instead of "person". A model
            that has no check refuses it.
        read: Read an image's text into `Caption.picture_text`, and quote its title or its most prominent
            words in the caption. It needs the `read` extra.
        detail: Have a vision-language model describe each image in up to three sentences. It implies `read`,
            and needs PyTorch.
        detail_below: Give detail only to the images whose short caption has less support than this. It
            implies `detail`.
        detail_model: The repository id or the folder of the model for `detail`, which it implies. None is
            SmolVLM2-500M.
        always_best: Give the vocabulary's best entry even if none seems to fit, to sort into classes.
    """

    beam: int | None = None
    raw: bool = False
    count: int = 1
    sample: bool = False
    seed: int = 0
    temperature: float = 1.0
    prefix: str = ""
    banned: Sequence[str] | str = ()
    min_words: int = 0
    max_words: int | None = None
    no_repeat: bool | None = None
    style: str | None = None
    prompt: str | None = None
    keywords: int = 0
    vocabulary: Sequence[str] = ()
    check: bool | None = None
    gender: bool = False
    read: bool = False
    detail: bool = False
    detail_below: float | None = None
    detail_model: str | None = None
    always_best: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.detail_model, os.PathLike):
            object.__setattr__(self, "detail_model", os.fspath(self.detail_model))
        if self.detail or self.detail_below is not None or self.detail_model is not None:
            self._check_detail()
            object.__setattr__(self, "detail", True)
            object.__setattr__(self, "read", True)
        check_counts(beam=self.beam, count=self.count, max_words=self.max_words)
        check_counts(0, seed=self.seed, min_words=self.min_words, keywords=self.keywords)
        object.__setattr__(self, "vocabulary", _read_vocabulary(self.vocabulary))
        if self.vocabulary and not self.keywords:
            object.__setattr__(self, "keywords", _DEFAULT_KEYWORDS)
        if self.always_best and not self.vocabulary:
            raise UsageError("--always-best chooses among your own keywords; give --vocabulary too")
        phrases = self.banned.split(",") if isinstance(self.banned, str) else self.banned
        if isinstance(self.banned, str) and self.banned and not any(map(str.strip, phrases)):
            phrases = [self.banned]  # It has only commas and spaces, and is refused below.
        else:
            phrases = [each.strip() for each in phrases if each.strip()]
        object.__setattr__(self, "banned", tuple(phrases))
        if wordless := [each for each in self.banned if not split_words(each)]:
            raise UsageError(f"only words can be banned, and {wordless[0]!r} has none; give --ban a word")
        texts = {
            "--prefix": self.prefix or None,
            "--prompt": self.prompt,
            "--detail-model": self.detail_model,
        }
        if blank := [name for name, text in texts.items() if text is not None and not text.strip()]:
            raise UsageError(f"{blank[0]} is empty; give it a value, or leave it out")
        if not (math.isfinite(self.temperature) and self.temperature > 0):
            raise UsageError(f"temperature must be above 0, not {self.temperature}")
        if not self.sample and (self.seed or self.temperature != 1):
            raise UsageError("a seed and a temperature act only on samples; give --sample too")
        if self.sample and self.beam is not None:
            raise UsageError("--sample draws captions and searches no beam; leave out --beam or --sample")
        if self.max_words is not None and max(self.min_words, len(split_words(self.prefix))) > self.max_words:
            raise UsageError(f"max_words ({self.max_words}) leaves no room for min_words or the prefix")
        if re.search("[\ud800-\udfff]", "".join([self.prefix, self.prompt or "", *self.vocabulary])):
            raise UsageError(
                "the prefix, the prompt or a keyword is not valid text; check the terminal's encoding"
            )

    def _check_detail(self) -> None:
        check_shares(detail_below=self.detail_below)
        steering = {
            "--count": self.count > 1,
            "--sample": self.sample,
            "--prefix": self.prefix,
            "--min-words": self.min_words,
            "--style": self.style,
            "--raw": self.raw,
            "--no-check": self.check is False,
        }
        if given := [name for name, value in steering.items() if value]:
            raise UsageError(f"--detail gives one checked description of its own; leave out {given[0]}")

    @property
    def word_rules(self) -> WordRules:
        """The rules that `banned`, `min_words` and `max_words` set."""
        return WordRules(self.banned, self.min_words, self.max_words)

    @property
    def all_rules(self) -> WordRules:
        """Those, and the rule against repeats if it was asked for."""
        return replace(self.word_rules, no_repeat=bool(self.no_repeat))

    @property
    def vocabulary_lines(self) -> list[list[str]]:
        """The entries of each line of the vocabulary, which exclude each other."""
        return [
            [each.strip() for each in line.split("|") if each.strip()] or [line] for line in self.vocabulary
        ]

    @property
    def may_be_cut(self) -> bool:
        """Whether the user leaves it to the review how a caption starts and where it ends."""
        return self.check is not False and not self.prefix

    def wants_detail(self, support: float | None, form: str | None) -> bool:
        """Whether a picture gets detail.

        Args:
            support: That of its short caption.
            form: Its form.
        """
        is_doubtful = self.detail_below is None or (support or 0) < self.detail_below
        return self.detail and is_doubtful and form != "blank"

    def without_rules(self) -> "CaptionOptions":
        """Return the same options, less those that only forbid some captions."""
        no_repeat = None if self.no_repeat else self.no_repeat
        return replace(self, banned=(), min_words=0, max_words=None, no_repeat=no_repeat)

    def applied_to(self, decoding: Decoding) -> Decoding:
        """Return a model's settings with these options applied.

        Args:
            decoding: The `decoding` settings of the model's config.
        """
        is_checked = decoding.check and (
            self.check or (self.check is None and self.style in (None, decoding.long_style))
        )
        # The check does best with long drafts to cut. Under a limit every ending counts, and without a
        # penalty the shortest would always be the likeliest.
        penalty = 1.0 if self.max_words else 0.7 if is_checked else decoding.length_penalty
        changes = {
            "beam": self.beam or decoding.beam,
            "max_tokens": max(decoding.max_tokens, _MOST_TOKENS_A_WORD * self.min_words),
            "length_penalty": penalty,
            "no_repeat": decoding.no_repeat if self.no_repeat is None else self.no_repeat,
            "style": self.style or decoding.style,
            "check": is_checked,
            "sentences": decoding.sentences and not self.raw,
        }
        return decoding.model_copy(update=changes)


def as_options(options: CaptionOptions | None, **changes: Any) -> CaptionOptions:
    """Return the options, or else the defaults, with some changed. A caller's mistake raises UsageError."""
    if not isinstance(options, CaptionOptions | None):
        kind = type(options).__name__
        raise UsageError(f"options must be CaptionOptions, not {kind}; write limner.CaptionOptions(beam=3)")
    names = [each.name for each in fields(CaptionOptions)]
    if unknown := [name for name in changes if name not in names]:
        raise UsageError(f"there is no option {unknown[0]!r}; choose from {', '.join(names)}")
    return replace(options or CaptionOptions(), **changes)


def _read_vocabulary(given: Sequence[str] | str | os.PathLike[str]) -> tuple[str, ...]:
    """Return the distinct entries of a vocabulary, in order."""
    if not isinstance(given, str | os.PathLike):
        if not all(isinstance(entry, str) for entry in given):
            raise UsageError("a vocabulary must hold strings, or be the path of a text file")
        return tuple(dict.fromkeys(filter(None, (" ".join(entry.split()) for entry in given))))
    from limner.datasets.delimited import unquote_cell  # The readers of datasets are slow to import.
    from limner.datasets.files import read_text

    # A spreadsheet saves a cell that holds a comma in quotation marks, and may pad a row with separators.
    lines = [line.strip(" \t,;") for line in read_text(Path(given).expanduser()).split("\n")]
    if not (vocabulary := _read_vocabulary([unquote_cell(line) for line in lines])):
        raise DataError(f"{given}: it holds no keywords; write one on each line")
    return vocabulary


def changed_flags(options: CaptionOptions, *but: str) -> list[str]:
    """Return the flag of each option that is not at its default, but for the fields that are named."""
    flags = {"banned": "--ban", "check": "--check" if options.check else "--no-check"}
    flags["no_repeat"] = "--no-repeat" if options.no_repeat else "--repeat"
    flags["read"] = "--detail" if options.detail else "--read"  # The one implies the other.
    return [
        flags.get(each.name, _as_flag(each.name))
        for each in fields(options)
        if each.name not in but and getattr(options, each.name) != each.default
    ]


def check_shares(**shares: float | None) -> None:
    """Raise UsageError unless each keyword's value is None, or from 0 to 1."""
    for name, value in shares.items():
        if value is not None and not 0 <= value <= 1:
            raise UsageError(f"{_as_flag(name)} must be from 0 to 1, not {value}")


def _as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_counts(least: int = 1, /, **counts: int | None) -> None:
    """Raise UsageError unless each keyword's value is None, or a whole number of at least `least`."""
    for name, value in counts.items():
        if value is not None and (not isinstance(value, int) or value < least):
            raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
