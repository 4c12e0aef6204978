"""How a server is set up."""

import ipaddress
from dataclasses import dataclass, field

from limner.captions import check_counts
from limner.errors import UsageError


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    no_api_key: bool = False  # serve other machines without one
    allowed_hosts: tuple[str, ...] = ()  # names, besides localhost and addresses, that clients may use
    queue_size: int = 64
    batch_size: int = 8

    def __post_init__(self) -> None:
        check_counts(queue_size=self.queue_size, batch_size=self.batch_size)
        if self.api_key is not None and not (
            self.api_key.isascii() and self.api_key.split() == [self.api_key]
        ):
            raise UsageError("--api-key must be ASCII, with no spaces, and not empty")
        if not (self.api_key or self.no_api_key or _is_loopback(self.host)):
            raise UsageError(
                f"--host {self.host} lets other machines in; give --api-key, or --no-api-key to let all in"
            )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
