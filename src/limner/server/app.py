"""Put the routes together, and serve them."""

import logging
import mimetypes
import socket
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from PIL import Image
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from limner import __version__
from limner.captioner import Captioner
from limner.errors import LimnerError, UsageError, first_line
from limner.library.library import Library
from limner.reading import ocr
from limner.server import captions
from limner.server.errors import HTTPError, invalid_request
from limner.server.library import browsing, correcting, media
from limner.server.middleware import AccessMiddleware, MediaTokens, Metrics, MetricsMiddleware
from limner.server.openai import chat, embeddings, models, responses
from limner.server.queue import RequestQueue, gives_keywords
from limner.server.settings import ServerSettings
from limner.text import printable

log = logging.getLogger(__name__)

_PAGE = Path(__file__).parent / "page"
# After an upgrade, a browser must not run some of its old scripts with the new ones.
_ALWAYS_CHECKED = {"Cache-Control": "no-cache"}


class _PageFiles(StaticFiles):
    def file_response(self, *arguments: Any, **more: Any) -> Response:
        response = super().file_response(*arguments, **more)
        response.headers.update(_ALWAYS_CHECKED)
        return response


def build_app(
    captioners: Mapping[str | None, Captioner], settings: ServerSettings, library: Library | None = None
) -> FastAPI:
    """Build the application. `captioners` has each model by its name, and the default under None.

    A library gets a new key unless the settings give or decline one. It is in `app.state.api_key`.
    """
    settings = settings.for_library() if library else settings
    # FastAPI's documentation pages are turned off, because they load scripts from other sites.
    app = FastAPI(title="Limner", version=__version__, docs_url=None, redoc_url=None)
    app.state.api_key = settings.api_key
    metrics = Metrics()
    app.state.queue = RequestQueue(captioners, settings, metrics)
    for routes in (captions, chat, responses, embeddings, models):
        app.include_router(routes.router)
    app.state.library, app.state.tokens = library, MediaTokens()
    for routes in (browsing, correcting, media) if library else ():
        app.include_router(routes.router)
    # Windows takes these types from its registry, where another program may have made a script plain text.
    for suffix, media_type in {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/page", _PageFiles(directory=_PAGE))
    for kind in (HTTPError, HTTPException, RequestValidationError, LimnerError):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(AccessMiddleware, settings=settings, tokens=app.state.tokens)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
    app.add_middleware(MetricsMiddleware, metrics=metrics)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers=_ALWAYS_CHECKED)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """The server answers only once its models are loaded."""
        return {"status": "ok"}

    @app.get("/v1/features")
    async def features() -> dict[str, Any]:
        """What this server can do. `keywords` lists the models that give them, with "" for the default."""
        can_read = ocr.is_installed()
        return {
            "library": library is not None,
            "read": can_read,
            "detail": can_read and bool(find_spec("torch")),
            "explain": bool(find_spec("torch")),
            "keywords": [name or "" for name, each in captioners.items() if gives_keywords(each)],
        }

    @app.get("/metrics", response_class=Response)
    async def figures() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def serve(
    captioners: Mapping[str | None, Captioner], settings: ServerSettings, library: Library | None = None
) -> None:
    """Serve until Ctrl-C or SIGTERM, and then finish the requests in flight."""
    with _bind(settings) as listener:  # Bind first, so that a port in use is reported at once.
        if library:
            library.search("a photo")  # The first search loads the text tower and the embeddings.
        for name, captioner in captioners.items():
            if name:
                captioner.caption(Image.new("RGB", (32, 32)))  # The first caption loads the model.
        app = build_app(captioners, settings, library)
        config = uvicorn.Config(app, log_level="warning", server_header=False)
        listener.listen(config.backlog)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        names = ", ".join(filter(None, captioners))
        notice = f"Serving {names} at http://{host}:{listener.getsockname()[1]}"
        if app.state.api_key == settings.api_key:
            log.info("%s", notice)
        else:  # A log may be kept or turned off. Browsers send no server what follows the #.
            print(printable(f"{notice}/#key={app.state.api_key}"), file=sys.stderr, flush=True)
        uvicorn.Server(config).run([listener])


def _bind(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, proto=socket.IPPROTO_TCP)
    try:
        # On Windows, SO_REUSEADDR would let two servers share the port.
        listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        cause = first_line(error).lower()
        raise LimnerError(
            f"{settings.host}:{settings.port}: {cause}; choose another --port or --host"
        ) from None
    return listener


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid_request(error)
    elif isinstance(error, HTTPException):  # The router found no route, or none for the method.
        cause = f"this server has no route {request.method} {request.url.path:.80}; /openapi.json lists them"
        error = HTTPError(error.status_code, cause, headers=error.headers, more={"code": "unknown_url"})
    elif isinstance(error, UsageError):
        error = HTTPError(400, str(error))
    elif not isinstance(error, HTTPError):
        log.error("%s", error)  # The client is not told the message, which may name the server's paths.
        error = HTTPError(500, "that failed on the server; the server's log says why")
    return error.response(request.url.path)
