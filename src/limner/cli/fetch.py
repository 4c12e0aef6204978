"""limner fetch"""

import click


@click.command()
@click.option("--model", "models", multiple=True, help="Repeatable. Default: mfeam and uat.")
@click.option(
    "--text",
    is_flag=True,
    help="Get the text tower too: for --quality best, --vocabulary, the siglip metric and captions alone.",
)
def fetch(models: tuple[str, ...], text: bool) -> None:
    """Download and prepare what a model needs, so that it then works offline."""
    from limner.loading import offline

    for model in models or [None]:
        offline.fetch(model, text=text)
    click.echo("Ready to work offline.", err=True)
