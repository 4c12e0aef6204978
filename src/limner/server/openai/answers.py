"""What Limner answers to messages: captions as text or as JSON, whichever API asked."""

import asyncio
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.responses import Response

from limner.captioner import Captioner
from limner.captions import Caption
from limner.errors import MediaError
from limner.options import CaptionOptions
from limner.server.errors import HTTPError
from limner.server.openai.messages import Message, files_in, prompt_of
from limner.server.openai.schemas import KEYWORDS, Form, default_form, read_form
from limner.server.queue import RequestQueue, gives_keywords
from limner.server.uploads import unless_abandoned

ABOUT = "Limner describes images and videos in a sentence. Attach one to get its caption."


class Format(BaseModel):
    """The Responses API's `text.format`. The chat API has the same keys, some under `json_schema`."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    name: str | None = None
    schema_: dict[str, Any] | None = Field(None, alias="schema")


@dataclass(frozen=True)
class Answer:
    """`texts` has one for each choice. They are a refusal if no answer could fit the request's schema."""

    model: str
    texts: list[str]
    is_refusal: bool = False

    @property
    def words(self) -> int:
        return sum(len(text.split()) for text in self.texts)


async def answer(
    request: Request, model: str | None, messages: Sequence[Message], wanted: Format, count: int = 1
) -> Answer:
    """Describe the pictures of the last message that has any. Without one, say what Limner does."""
    queue: RequestQueue = request.app.state.queue
    captioner = queue.captioner(model)
    files = await asyncio.to_thread(files_in, messages)
    form = _form(wanted, len(files))
    if not files:
        text = json.dumps({"message": ABOUT}) if wanted.type == "json_object" else ABOUT
        return Answer(captioner.models.image.name, [text] * count, is_refusal=wanted.type == "json_schema")
    options = CaptionOptions(
        count=count, prompt=prompt_of(messages) if captioner.models.takes_prompts else None
    )
    options = _options_for(form, captioner, options) if form else options
    try:
        captions = [
            await unless_abandoned(request, queue.caption(captioner, file, options)) for file in files
        ]
    except MediaError as error:
        raise HTTPError(400, error.cause) from None
    choices = [[_choice(each, index) for each in captions] for index in range(count)]
    if form:
        return Answer(
            captions[0].model, [json.dumps(form.fill(each), ensure_ascii=False) for each in choices]
        )
    return Answer(captions[0].model, ["\n".join(each.text for each in choice) for choice in choices])


def refuse_forced_tool(tool_choice: Any) -> None:
    """A client that insists on a tool's call would take an answer in words for an empty one."""
    if tool_choice not in (None, "auto", "none"):
        raise HTTPError(400, "Limner calls no tools; for JSON, give a json_schema in place of tool_choice")


def in_pieces(text: str) -> list[str]:
    """Split a finished text for a stream. Beam search is sure of no word until it ends."""
    return re.findall(r"\s*\S+|\s+", text)


def event_stream(events: Iterable[str]) -> Response:
    """It starts once the answer is whole, so that a failure still has its own status."""
    return Response("".join(f"{event}\n\n" for event in events), media_type="text/event-stream")


def described_body(*required: str) -> dict[str, Any]:
    """The routes read their bodies themselves, so FastAPI has to be told what those hold."""
    schema = {"type": "object", "required": required, "description": "OpenAI's shape, with data: URLs."}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _form(wanted: Format, pictures: int) -> Form | None:
    if wanted.type == "json_schema":
        return read_form(wanted.schema_ or {}, pictures)
    return default_form(pictures) if wanted.type == "json_object" else None


def _options_for(form: Form, captioner: Captioner, options: CaptionOptions) -> CaptionOptions:
    """Ask for what the form needs. What the model can never give is refused before it runs."""
    models, keywords = captioner.models, form.field("keywords")
    given = {
        "keywords": gives_keywords(captioner),
        "support": models.gives_support,
        "form": models.gives_support,
    }
    for field in form.fields:
        if not (given.get(field.key, True) or field.may_be_null):
            raise field.refusal(models.image.name)
    if keywords and given["keywords"]:
        options = replace(
            options,
            keywords=keywords.most or KEYWORDS,
            vocabulary=keywords.choices,
            always_best=bool(keywords.choices) and not keywords.may_be_empty,
        )
    return replace(options, read=form.field("text") is not None)


def _choice(caption: Caption, index: int) -> Caption:
    """Return the caption with its next best wording, and so on. A picture that has too few repeats them."""
    wordings = [caption, *caption.alternatives]
    chosen = wordings[index % len(wordings)]
    return replace(caption, text=chosen.text, confidence=chosen.confidence, support=chosen.support)
