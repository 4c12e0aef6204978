"""Limner's own routes, which take a file and return its caption or its explanation."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from limner.errors import MediaError, UsageError
from limner.media.previews import as_data_url, as_jpeg, read_preview
from limner.options import CaptionOptions
from limner.server.errors import HTTPError, invalid_request
from limner.server.queue import RequestQueue
from limner.server.uploads import Upload, receive_upload, unless_abandoned

T = TypeVar("T")
router = APIRouter()
_MOST_KEYWORDS = 200  # Each new one takes a pass through the text tower.


class CaptionParameters(BaseModel):
    """A request's options, from its query or its form. The bounds limit what one request can cost."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: str | None = Field(None, description="One of /v1/models. By default, by the kind of file.")
    segments: bool = Field(False, description="Also caption a video shot by shot.")
    count: int = Field(1, ge=1, le=16, description="How many captions; the rest are `alternatives`.")
    beam: int | None = Field(None, ge=1, le=16)
    raw: bool = False
    sample: bool = False
    seed: int = Field(0, ge=0, lt=2**32)
    temperature: float = Field(1.0, gt=0, le=2)
    prefix: str = Field("", max_length=200)
    ban: str = Field("", max_length=1000, description="Words or phrases, with commas between.")
    min_words: int = Field(0, ge=0, le=100)
    max_words: int | None = Field(None, ge=1)
    no_repeat: bool | None = None
    style: str | None = None
    check: bool | None = Field(
        None, description="Cut what the picture does not support. By default, if there is no style."
    )
    gender: bool = Field(False, description="Let a checked caption guess at gender.")
    read: bool = Field(False, description="Read an image's text, and quote its title in the caption.")
    detail: bool = Field(False, description="Up to three sentences from a vision-language model. It is slow.")
    detail_below: float | None = Field(
        None, ge=0, le=1, description="Give detail only if the short caption has less support than this."
    )
    prompt: str | None = Field(None, max_length=4000)
    keywords: int = Field(0, ge=0, le=100, description="At most how many keywords to give.")
    vocabulary: str = Field("", max_length=4000, description="Your own keywords, between commas or lines.")
    always_best: bool = Field(False, description="Give the vocabulary's best entry even if none fits.")

    def options(self) -> CaptionOptions:
        # The vocabulary is always passed as a list, because CaptionOptions would take a string for a path.
        vocabulary = self.vocabulary.splitlines() if "\n" in self.vocabulary else self.vocabulary.split(",")
        if len(vocabulary) + self.vocabulary.count("|") > _MOST_KEYWORDS:
            raise UsageError(f"a request's vocabulary may have at most {_MOST_KEYWORDS} entries")
        plain = self.model_dump(exclude={"model", "segments", "text", "ban", "vocabulary"})
        return CaptionOptions(**plain, banned=self.ban, vocabulary=vocabulary)


class ExplanationParameters(CaptionParameters):
    text: str = Field("", max_length=1000, description="Words to explain, in place of the model's own.")

    def options(self) -> CaptionOptions:
        unshown = {
            "segments": self.segments,
            "count": self.count > 1,
            "keywords": self.keywords,
            "vocabulary": self.vocabulary,
        }
        if given := [name for name, value in unshown.items() if value]:
            raise UsageError(f"an explanation is of one caption alone; leave out {given[0]}")
        return super().options()


class NoParameters(BaseModel):
    model_config = ConfigDict(extra="forbid")


Parameters = TypeVar("Parameters", bound=BaseModel)


class Alternative(BaseModel):
    caption: str
    confidence: float
    support: float | None = None


class Segment(Alternative):
    start: float
    end: float


class CaptionRecord(BaseModel):
    path: str = Field(description="The file's name, as it was sent.")
    kind: Literal["image", "video"]
    caption: str
    confidence: float
    support: float | None = Field(None, description="The chance that the caption says nothing false.")
    model: str
    form: str | None = Field(None, description="photo, painting, chart, screenshot, blank and so on.")
    text: str | None = Field(None, description="With `read`: the picture's text, in reading order.")
    keywords: list[str] | None = None
    alternatives: list[Alternative] | None = None
    segments: list[Segment] | None = None


class Failure(BaseModel):
    path: str | None
    error: str


class WordRecord(BaseModel):
    word: str
    regions: list[list[float]] | None = Field(None, description="Over the picture, row by row; sums to 1.")
    frame_regions: list[list[list[float]]] | None = Field(None, description="Over all frames; sums to 1.")
    frames: list[float] | None = None
    steps: list[float] | None = None


class ExplanationRecord(BaseModel):
    caption: str
    pictures: list[str] = Field(description="What the model saw, as data: URLs.")
    words: list[WordRecord]


# The routes read their bodies themselves, so FastAPI has to be told what those hold.
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "required": ["file"], "properties": {"file": _FILE}}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
_UPLOAD_ROUTE: dict[str, Any] = {
    "openapi_extra": {"requestBody": _BODY},
    "responses": {"4XX": {"model": Failure}},
    "response_model_exclude_none": True,
}


@router.post("/v1/captions", **_UPLOAD_ROUTE)
async def caption(request: Request, query: Annotated[CaptionParameters, Query()]) -> CaptionRecord:
    """Describe an image or a video."""
    queue: RequestQueue = request.app.state.queue
    async with _read_request(request, query) as (upload, parameters):
        captioner = queue.captioner(parameters.model)
        options = parameters.options()
        record = (await unless_abandoned(request, queue.caption(captioner, upload.file, options))).to_record()
        record["path"] = upload.name
        if parameters.segments and record["kind"] == "video":
            segments = await _run_slow(
                request, lambda: list(captioner.caption_segments(upload.file, options))
            )
            record["segments"] = [segment.to_record() for segment in segments if segment.start is not None]
    return CaptionRecord(**record)


@router.post("/v1/explanations", **_UPLOAD_ROUTE)
async def explain(request: Request, query: Annotated[ExplanationParameters, Query()]) -> ExplanationRecord:
    """For each word of the caption, the regions or the frames and encoder steps that it rests on."""
    async with _read_request(request, query) as (upload, parameters):
        captioner = request.app.state.queue.captioner(parameters.model)
        options = parameters.options()
        explanation = await _run_slow(
            request, lambda: captioner.explain(upload.file, options, text=parameters.text)
        )
    return ExplanationRecord(
        caption=explanation.caption.text,
        pictures=[as_data_url(as_jpeg(picture)) for picture in explanation.pictures],
        words=[WordRecord(**word.to_record()) for word in explanation.words],
    )


@router.post("/v1/previews", response_class=Response, openapi_extra=_UPLOAD_ROUTE["openapi_extra"])
async def preview(request: Request, query: Annotated[NoParameters, Query()]) -> Response:
    """A JPEG of an image or of a video's middle frame, for a browser that cannot show the file itself."""
    async with _read_request(request, query) as (upload, _):
        content = await _run_slow(request, lambda: read_preview(upload.file, 960))
    return Response(content, media_type="image/jpeg")


async def _run_slow(request: Request, work: Callable[[], T]) -> T:
    return await unless_abandoned(request, request.app.state.queue.run_slow(work))


@asynccontextmanager
async def _read_request(request: Request, query: Parameters) -> AsyncIterator[tuple[Upload, Parameters]]:
    """Take a place in the queue and receive the upload. A form field overrides a query parameter."""
    with request.app.state.queue.admit() as place:
        async with receive_upload(request, place) as upload:
            try:
                yield upload, type(query)(**query.model_dump(exclude_unset=True) | upload.fields)
            except ValidationError as error:
                raise invalid_request(error, upload.name) from None
            except MediaError as error:
                status = 400 if isinstance(error, UsageError) else 422
                raise HTTPError(status, error.cause, name=upload.name) from None
