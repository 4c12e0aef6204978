"""The exception that answers a request with an error status."""

from collections.abc import Mapping

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.responses import JSONResponse

from limner.text import printable


class HTTPError(Exception):
    """Ends a request with a status and a message. `name` is the uploaded file's name, if it is known."""

    def __init__(
        self, status: int, message: str, *, name: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = printable(message)
        self.name = name
        self.headers = headers

    def response(self, route: str) -> JSONResponse:
        """Answer in OpenAI's error format on OpenAI's routes, and elsewhere as a failed file's record."""
        if not route.startswith(("/v1/chat", "/v1/models")):
            return JSONResponse({"path": self.name, "error": self.message}, self.status, self.headers)
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(self.status)
        error = {"message": self.message, "type": kind, "param": None, "code": code}
        return JSONResponse({"error": error}, self.status, self.headers)


def invalid_request(error: RequestValidationError | ValidationError, name: str | None = None) -> HTTPError:
    """Describe the first of the problems that pydantic found, with the name of its field."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"] if part != "query")
    return HTTPError(400, f"{place[:80]}: {problem['msg']}" if place else problem["msg"], name=name)
