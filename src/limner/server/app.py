"""Put the routes together, and serve them."""

import logging
import socket
from collections.abc import Mapping
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from PIL import Image
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from limner import __version__
from limner.captioner import Captioner
from limner.errors import LimnerError, UsageError, first_line
from limner.server import captions, openai
from limner.server.desk import Desk
from limner.server.failures import Refusal
from limner.server.guard import Guard
from limner.server.metrics import Measuring, Metrics
from limner.server.settings import ServerSettings

log = logging.getLogger(__name__)

_PAGE = Path(__file__).parent / "page"


def build_app(captioners: Mapping[str | None, Captioner], settings: ServerSettings) -> FastAPI:
    """`captioners` is what `limner.captioner.load_several` returns."""
    # FastAPI's own documentation pages load their scripts from other sites.
    app, metrics = FastAPI(title="Limner", version=__version__, docs_url=None, redoc_url=None), Metrics()
    app.state.desk = Desk(captioners, settings, metrics)
    app.include_router(captions.router)
    app.include_router(openai.router)
    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (Refusal, RequestValidationError, LimnerError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Measuring, metrics=metrics)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """The server answers only once its models are loaded."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def figures() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def serve(captioners: Mapping[str | None, Captioner], settings: ServerSettings) -> None:
    """Until Ctrl-C or SIGTERM, after which the requests in flight are finished."""
    with _bind(settings) as listener:  # first, so that a port in use is known at once
        for name, captioner in captioners.items():
            if name:
                captioner.caption(Image.new("RGB", (32, 32)))  # loads it
        config = uvicorn.Config(build_app(captioners, settings), log_level="warning", server_header=False)
        listener.listen(config.backlog)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info(
            "Serving %s at http://%s:%d", ", ".join(filter(None, captioners)), host, listener.getsockname()[1]
        )
        uvicorn.Server(config).run([listener])


def _bind(settings: ServerSettings) -> socket.socket:
    listener = socket.socket(
        socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        cause = first_line(error).lower()
        raise LimnerError(
            f"{settings.host}:{settings.port}: {cause}; choose another --port or --host"
        ) from None
    return listener


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = Refusal(400, captions.first_problem(error.errors()))
    elif isinstance(error, UsageError):
        error = Refusal(400, str(error))
    elif not isinstance(error, Refusal):
        log.error("%s", error)  # it may name the server's own paths
        error = Refusal(500, "the model failed; the server's log says why")
    return error.response(request.url.path)
