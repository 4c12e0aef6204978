"""The server's settings."""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field, replace
from typing import Self

from limner.errors import UsageError
from limner.options import check_counts


@dataclass(frozen=True)
class ServerSettings:
    """Where the server listens, whom it lets in, and how much work it takes on.

    Attributes:
        host: The address to listen on.
        port: The port to listen on.
        api_key: The key that clients must send as a bearer token.
        no_api_key: Whether other machines, or a library, may be served without a key.
        allowed_hosts: The names, besides localhost and IP addresses, by which clients may call the server.
        queue_size: How many requests are held at a time, counting those that are still uploading.
        batch_size: The most images that are captioned in one batch.
        allowed_origins: The origins, such as "http://localhost:5173", whose pages may call the server.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    no_api_key: bool = False
    allowed_hosts: tuple[str, ...] = ()
    queue_size: int = 64
    batch_size: int = 8
    allowed_origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_counts(queue_size=self.queue_size, batch_size=self.batch_size)
        if not (self.host.strip() and 0 <= self.port < 2**16):
            raise UsageError("give --host an address, and --port a number from 0 to 65535")
        for name in self.allowed_hosts:
            if not re.fullmatch(r"[\w.-]+", name):
                raise UsageError(
                    f"--allow-host {name}: give a name alone, with no port, as in photos.example"
                )
        for origin in self.allowed_origins:
            if not re.fullmatch(r"[a-z][a-z-]*://[a-z\d.:\[\]-]+", origin):
                raise UsageError(
                    f"--allow-origin {origin}: write it as a browser does, as in http://localhost:5173"
                )
        key = self.api_key
        if key is not None and not (key.isascii() and key.split() == [key]):
            raise UsageError("--api-key must be ASCII, with no spaces, and not empty")
        if key and self.no_api_key:
            raise UsageError("--api-key and --no-api-key contradict each other; leave one of them out")
        if not (key or self.no_api_key or _is_loopback(self.host)):
            raise UsageError(
                f"--host {self.host} lets other machines in; give --api-key, or --no-api-key to let all in"
            )

    def for_library(self) -> Self:
        """Make a key unless one is given or declined, since every account on a machine can reach loopback."""
        return self if self.api_key or self.no_api_key else replace(self, api_key=secrets.token_urlsafe(24))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
