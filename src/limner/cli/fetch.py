"""limner fetch"""

import click

from limner.cli.typed import Command


@click.command(cls=Command)
@click.option("--model", "models", multiple=True, help="Repeatable. Default: mfeam and uat.")
@click.option(
    "--text",
    is_flag=True,
    help="Get the text tower too: for searching, --vocabulary, captions alone and unchecked --quality best.",
)
def fetch(models: tuple[str, ...], text: bool) -> None:
    """Download and prepare what a model needs, so that it then works offline."""
    from limner.loading import offline
    from limner.store.model_folder import find_model, is_hub_model

    ours = [each for each in models if not is_hub_model(find_model(each))]  # A mistyped name fails here.
    for model in models or [None]:
        # Only Limner's own models have a text tower. If none is named, `fetch` refuses --text.
        offline.fetch(model, text=text and (model in ours or not ours))
    click.echo("Ready to work offline.", err=True)
