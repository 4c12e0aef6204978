"""Every refusal, as one exception and two shapes of answer."""

from collections.abc import Mapping

from starlette.responses import JSONResponse

from limner.text import printable


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, *, name: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.name, self.headers = status, printable(message), name, headers

    def response(self, route: str) -> JSONResponse:
        """OpenAI's shape on OpenAI's routes, and elsewhere the record of a failed file."""
        if not route.startswith(("/v1/chat", "/v1/models")):
            return JSONResponse({"path": self.name, "error": self.message}, self.status, self.headers)
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(self.status)
        error = {"message": self.message, "type": kind, "param": None, "code": code}
        return JSONResponse({"error": error}, self.status, self.headers)
