"""What surrounds every request: access checks, security headers, and the measurements for /metrics."""

import hmac
import ipaddress
import re
import secrets
from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from limner.server.errors import HTTPError
from limner.server.settings import ServerSettings

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob: data:; media-src 'self' blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_MEDIA_ROUTE = re.compile(r"/v1/library/files/(\d+)/(?:picture|video|stream)")


class MediaTokens:
    """An <img> cannot send the API key, so each file in an answer has a token that opens it alone."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes()

    def of(self, file: int) -> str:
        return hmac.digest(self._secret, str(file).encode(), "sha256").hex()[:32]

    def opens(self, path: str, token: str) -> bool:
        found = _MEDIA_ROUTE.fullmatch(path[:200])
        return bool(found and hmac.compare_digest(token.encode(), self.of(int(found[1])).encode()))


class AccessMiddleware:
    """Checks the Host, the Origin and the API key before the body is read, and adds security headers."""

    def __init__(self, app: ASGIApp, settings: ServerSettings, tokens: MediaTokens) -> None:
        self.app = app
        self.settings = settings
        self.tokens = tokens
        self.host_names = {name.lower() for name in ("localhost", settings.host, *settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
                if not self.settings.allowed_origins:  # No other site may show the library's pictures.
                    MutableHeaders(scope=message)["Cross-Origin-Resource-Policy"] = "same-origin"
            await send(message)

        try:
            self._check(
                scope["path"], Headers(scope=scope), QueryParams(scope["query_string"]).get("token", "")
            )
        except HTTPError as error:
            await error.response(scope["path"])(scope, receive, send_with_headers)
        else:
            await self.app(scope, receive, send_with_headers)

    def _check(self, path: str, headers: Headers, token: str) -> None:
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        if not self._is_allowed_host(host):
            raise HTTPError(403, "this server does not go by that Host; start it with --allow-host NAME")
        origins = (f"http://{host}", f"https://{host}", *self.settings.allowed_origins)
        if origin is not None and origin.lower() not in origins:
            raise HTTPError(403, "pages of another Origin may not call this server; see --allow-origin")
        is_public = path in ("/", "/healthz") or path.startswith("/page/") or self.tokens.opens(path, token)
        if self.settings.api_key and not is_public:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            is_right_key = hmac.compare_digest(key.encode(), self.settings.api_key.encode())
            if scheme.lower() != "bearer" or not is_right_key:
                message = "send the API key as Authorization: Bearer KEY"
                raise HTTPError(401, message, headers={"WWW-Authenticate": "Bearer"})

    def _is_allowed_host(self, host: str) -> bool:
        """Accept known names and any IP address. DNS rebinding needs a name, so an address is safe."""
        if not (match := _HOST.fullmatch(host)):
            return False
        try:
            ipaddress.ip_address(match[1] or match[2])
        except ValueError:
            return match[2] in self.host_names
        return True


class Metrics:
    """The Prometheus metrics of one server."""

    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "limner_requests", "Requests answered", ["route", "status"], registry=registry
        )
        self.seconds = Histogram("limner_request_seconds", "Time to the answer", ["route"], registry=registry)
        self.queued = Gauge(
            "limner_queued_requests", "Requests that hold a place in the queue", registry=registry
        )
        self.batches = Histogram(
            "limner_batch_images", "Images in a batch", buckets=[1, 2, 4, 8, 16, 32, 64], registry=registry
        )


class MetricsMiddleware:
    """Counts and times every request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = monotonic()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Label by the matched route, so that clients cannot create labels without limit.
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(monotonic() - started)
            await send(message)

        await self.app(scope, receive, send_and_count)
