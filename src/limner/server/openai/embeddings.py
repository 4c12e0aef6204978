"""OpenAI's embeddings, of texts and of pictures, in the one space that a library is searched in."""

import asyncio
import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Request
from pydantic import BaseModel, BeforeValidator, Field
from starlette.responses import JSONResponse, Response

from limner.captioner import Captioner
from limner.errors import MediaError
from limner.loading.models import text_encoder
from limner.server.errors import HTTPError
from limner.server.openai.answers import described_body
from limner.server.openai.messages import MOST_FILES, Message, Part, decode
from limner.server.queue import RequestQueue, gives_keywords
from limner.server.uploads import receive_chat, unless_abandoned
from limner.text import as_valid_text

router = APIRouter()

_MOST_INPUTS, _LONGEST_TEXT = 2048, 10_000
_TEXTS_AT_A_TIME = 8  # Between two such steps, other requests get their turn and an abandoned one ends.
_DATA_URL = re.compile(r"data:[\w/+.=;-]*,", re.IGNORECASE)
_text_encoder = cache(text_encoder)


class Input(Part):
    """A text or a picture. Besides a message's parts, it takes Jina's {"text": ...} and {"image": ...}."""

    type: str = ""
    image: str | None = None

    @property
    def url(self) -> str | None:
        if self.image is None:
            return super().url
        return self.image if ":" in self.image[:10] else f"data:;base64,{self.image}"


def _as_inputs(given: Any) -> Any:
    listed = given if isinstance(given, list) else [given]
    if any(isinstance(each, int | list) for each in listed):
        raise ValueError(
            "send text, and not another model's tokens; in LangChain, check_embedding_ctx_length=False"
        )
    return [
        {"image" if _DATA_URL.match(each) else "text": each} if isinstance(each, str) else each
        for each in listed
    ]


class EmbeddingsRequest(BaseModel):
    """A request's body. vLLM's clients send a picture in `messages`, and Infinity's name a `modality`."""

    model: str | None = None
    input: Annotated[list[Input], BeforeValidator(_as_inputs), Field(max_length=_MOST_INPUTS)] = []
    messages: list[Message] = []
    modality: Literal["text", "image"] | None = None
    encoding_format: Literal["float", "base64"] | None = "float"
    dimensions: int | None = None


@router.post("/v1/embeddings", openapi_extra=described_body("input"))
async def embed(request: Request) -> Response:
    """A vector of unit length for each text, picture or video. The product of two is their cosine."""
    queue: RequestQueue = request.app.state.queue
    with queue.admit() as place:
        asked = await receive_chat(request, EmbeddingsRequest, place)
        captioner = queue.captioner(asked.model)
        inputs = await asyncio.to_thread(_inputs, asked)
        try:
            vectors = await unless_abandoned(request, _vectors(queue, captioner, inputs, asked.dimensions))
        except MediaError as error:
            raise HTTPError(400, error.cause) from None
    words = sum(len(each.split()) for each in inputs if isinstance(each, str))
    data = [
        {"object": "embedding", "index": index, "embedding": _encoded(vector, asked.encoding_format)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": words, "total_tokens": words}
    content = {"object": "list", "data": data, "model": captioner.models.image.name, "usage": usage}
    return await asyncio.to_thread(JSONResponse, content)


def _inputs(asked: EmbeddingsRequest) -> list[str | bytes]:
    """Return the texts, and the bytes of the pictures, in order."""
    parts: Sequence[Part] = asked.input
    if not parts and asked.messages:  # Messages are one input, and any text beside a picture is a prompt.
        parts = asked.messages[-1].content
        if len(parts := [each for each in parts if each.url is not None] or parts) > 1:
            raise HTTPError(400, "messages give one embedding; list several texts or pictures in input")
    elif any(each.url is not None and each.text for each in parts):
        raise HTTPError(400, "an input is a text or a picture, and not both; list them one after the other")
    if not parts:
        raise HTTPError(400, "input is empty; give a text, a picture as a data: URL, or a list of them")
    if sum(each.url is not None for each in parts) > MOST_FILES:
        raise HTTPError(400, f"a request may hold at most {MOST_FILES} pictures")
    return [
        _text(each) if each.url is None and asked.modality != "image" else decode(each.url or "")
        for each in parts
    ]


def _text(part: Part) -> str:
    if not (text := as_valid_text(part.text or "").strip()):
        raise HTTPError(400, "an input holds neither a text nor a picture")
    if len(text) > _LONGEST_TEXT:
        raise HTTPError(400, f"a text may have at most {_LONGEST_TEXT:,} characters")
    return text


async def _vectors(
    queue: RequestQueue, captioner: Captioner, inputs: list[str | bytes], dimensions: int | None
) -> list[np.ndarray]:
    models = captioner.models
    texts = [each for each in dict.fromkeys(inputs) if isinstance(each, str)]
    if models.backbone is None:
        raise HTTPError(400, "name a model that Limner trained, so that all embeddings are from one backbone")
    if texts and not gives_keywords(captioner):
        raise HTTPError(
            400, f"{models.image.name} has no text tower to match its pictures; send only pictures"
        )
    encoder = _text_encoder(models.backbone, replace(models.image.engine, quality="default"))
    vectors: dict[str | bytes, np.ndarray] = {}

    def keep(sources: Sequence[str | bytes], found: Sequence[np.ndarray]) -> None:
        if dimensions not in (None, width := len(found[0])):
            raise HTTPError(400, f"this model's embeddings have {width} dimensions, and cannot be shortened")
        vectors.update(zip(sources, found, strict=True))

    for start in range(0, len(texts), _TEXTS_AT_A_TIME):
        some = texts[start : start + _TEXTS_AT_A_TIME]
        keep(some, list(await queue.run_slow(partial(encoder.directions, some))))
    for file in (each for each in inputs if isinstance(each, bytes)):
        keep([file], [(await queue.run_slow(partial(captioner.embed, file))).vector])
    return [vectors[each] for each in inputs]


def _encoded(vector: np.ndarray, encoding: str | None) -> list[float] | str:
    numbers = vector.astype("<f4")
    return base64.b64encode(numbers.tobytes()).decode() if encoding == "base64" else numbers.tolist()
