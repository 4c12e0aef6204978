"""A picture's way to its caption: see once, draft, review once."""

from collections.abc import Sequence

from limner.captions import Caption
from limner.drafts import Choice, Drafts
from limner.encoder.images import Embedding, Frames
from limner.errors import MediaError
from limner.loading.models import AnyModel, detail_model
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.reading.lines import as_text
from limner.review.review import review
from limner.writers.detail import DETAIL_MODEL, write_detail


def describe(
    model: AnyModel, items: Sequence[Frames | Embedding], options: CaptionOptions
) -> list[Caption | MediaError]:
    """Caption a batch with one model, keeping its order."""
    seen = model.observe(items)
    drafts = model.writer.write(seen, options)
    choices = {each: _reviewed(offered, each, options) for each, offered in zip(seen, drafts, strict=True)}

    short = [(each, choice) for each, choice in choices.items() if isinstance(choice, Choice)]
    if wanting := [(each, choice) for each, choice in short if _wants_detail(each, choice, options)]:
        details = write_detail(detail_model(options.detail_model or DETAIL_MODEL, model.engine), wanting)
        for (each, _), offered in zip(wanting, details, strict=True):
            choices[each] = _reviewed(offered, each, options)
    return [_as_caption(choice, each, model, options) for each, choice in choices.items()]


def _reviewed(drafts: Drafts, seen: Observation, options: CaptionOptions) -> Choice | MediaError:
    try:
        choice = review(drafts, seen, options)
        if _wants_detail(seen, choice, options):
            seen.picture.original()  # If the file has gone meanwhile, only this picture fails.
    except MediaError as error:
        return error
    cause = "the model found no caption within the options; loosen them"
    return choice if choice.drafts else MediaError(cause, seen.source.path)


def _wants_detail(seen: Observation, choice: Choice, options: CaptionOptions) -> bool:
    return seen.reading is not None and options.wants_detail(choice.drafts[0].support, choice.form)


def _as_caption(
    choice: Choice | MediaError, seen: Observation, model: AnyModel, options: CaptionOptions
) -> Caption | MediaError:
    if isinstance(choice, MediaError):
        return choice
    best, *others = (each.as_candidate() for each in choice.drafts)
    return Caption(
        best.text,
        best.confidence,
        seen.source.kind,
        choice.model,
        seen.source.path,
        words=best.words,
        support=best.support,
        usable=best.usable,
        alternatives=tuple(others),
        keywords=model.keywords(seen, options) if options.keywords else None,
        form=choice.form,
        picture_text=(seen.reading and as_text(seen.reading.lines)) or None,
        reading=seen.reading,
        vector=seen.embedding.vector if seen.embedding else None,
    )
