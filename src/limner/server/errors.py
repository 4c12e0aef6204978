"""The exception that answers a request with an error status, and plain words for a malformed request."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.responses import JSONResponse

from limner.text import printable

_OPENAI_ROUTES = ("/v1/chat", "/v1/responses", "/v1/embeddings", "/v1/models")
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
# What follows a field's name, by the type of pydantic's error or else by the first word of that.
_PROBLEMS = {
    "missing": "is missing",
    "extra": "is not a parameter of this route; /openapi.json lists them",
    "json": "is not valid JSON",
    "literal": "must be {expected}",
    "string_too_long": "is too long; it may have {max_length:,} characters",
    "too_long": "is too long; it may have {max_length:,} entries",
    "too_short": "is empty",
    "greater_than": "must be more than {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than": "is too large",
    "less_than_equal": "must be at most {le:g}",
    "string": "must be text",
    "int": "must be a whole number",
    "float": "must be a number",
    "finite": "must be a number",
    "bool": "must be true or false",
    "list": "must be a list",
    "dict": "must be an object",
    "model": "must be an object",
    "value": "is wrong: {error}",
}


class HTTPError(Exception):
    """Ends a request with a status and a message.

    `name` is the uploaded file's name, if it is known, and `more` holds further keys for the answer.
    """

    def __init__(
        self,
        status: int,
        message: str,
        *,
        name: str | None = None,
        headers: Mapping[str, str] | None = None,
        more: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = printable(message)
        self.name = name
        self.headers = headers
        self.more = more or {}

    def response(self, route: str) -> JSONResponse:
        """Answer in OpenAI's error format on OpenAI's routes, and elsewhere as a failed file's record."""
        if not route.startswith(_OPENAI_ROUTES):
            record = {"path": self.name, "error": self.message, **self.more}
            return JSONResponse(record, self.status, self.headers)
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": self.message, "type": kind, "param": None, "code": _CODES.get(self.status)}
        return JSONResponse({"error": error | dict(self.more)}, self.status, self.headers)


def invalid_request(error: RequestValidationError | ValidationError, name: str | None = None) -> HTTPError:
    """Describe the first of the problems that pydantic found, with the name of its field."""
    problem = error.errors()[0]
    steps = problem["loc"][1:] if isinstance(error, RequestValidationError) else problem["loc"]
    place = ".".join(map(str, steps))[:80] or "the body"
    words = _PROBLEMS.get(problem["type"]) or _PROBLEMS.get(problem["type"].split("_")[0], "is not valid")
    return HTTPError(400, f"{place} {words.format_map(problem.get('ctx', {}))}", name=name)
