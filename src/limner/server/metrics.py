"""The figures behind /metrics."""

from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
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


class Measuring:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = monotonic()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")  # never the client's own text
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(monotonic() - started)
            await send(message)

        await self.app(scope, receive, send_and_count)
