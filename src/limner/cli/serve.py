"""limner serve"""

import logging
from pathlib import Path
from typing import Any

import click

from limner.cli.terminal import PATH, engine_options, take
from limner.cli.typed import Command, refuse, typed
from limner.errors import UsageError, install_hint

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.option("--model", "models", multiple=True, help="Repeatable. Default: mfeam and uat.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
@click.option(
    "--api-key",
    envvar="LIMNER_API_KEY",
    help="Clients must send this key. Prefer LIMNER_API_KEY, which other accounts cannot see.",
)
@click.option("--no-api-key", is_flag=True, help="Let in whoever can reach the port, with no key.")
@click.option(
    "--allow-host", "allowed_hosts", metavar="NAME", multiple=True, help="A name that clients may use."
)
@click.option(
    "--allow-origin",
    "allowed_origins",
    metavar="ORIGIN",
    multiple=True,
    help="A site whose pages may call it.",
)
@click.option(
    "--library", type=PATH, metavar="FILE", help="Search and correct this library. It gets a key by default."
)
@click.option("--queue-size", default=64, show_default=True, help="Requests held before others get 429.")
@click.option("--batch-size", default=8, show_default=True, help="The most images in a batch.")
@engine_options
def serve(models: tuple[str, ...], library: Path | None, **given: Any) -> None:
    """Serve a web page and an HTTP API."""
    from limner.captioner import load_several
    from limner.environment import Engine
    from limner.library.library import Library
    from limner.server.settings import ServerSettings

    if given["no_api_key"] and given["api_key"] and not typed("--api-key"):
        log.warning("LIMNER_API_KEY is set, but with --no-api-key no client needs it")
        given["api_key"] = None
    settings = take(ServerSettings, given)
    try:
        from limner.server import app
    except ModuleNotFoundError as error:
        raise UsageError(f"the server needs {error.name}: {install_hint('serve')}") from None
    quality = given.pop("quality")  # It is for captions alone.
    opened = Library(library, **given) if library else None
    captioners = load_several(models, Engine(**given, quality=quality))
    if not any(each.models.is_quick for each in captioners.values()):
        refuse("--batch-size", because="does not apply to a vision-language model; leave it out")
    app.serve(captioners, settings, opened)
