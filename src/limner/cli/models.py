"""limner models"""

import json

import click

from limner.cli.terminal import json_option


@click.command()
@json_option
def models(as_json: bool) -> None:
    """List the built-in models."""
    from limner.store.model_folder import BUILT_IN, HUB_MODELS, WEIGHTS, open_model

    rows: list[dict[str, object]] = [
        {
            "name": model.name,
            "kind": model.config.model.kind,
            "megabytes": round((model.folder / WEIGHTS).stat().st_size / 1e6, 1),
            "backbone": model.config.backbone.name,
            "folder": str(model.folder),
        }
        for model in map(open_model, BUILT_IN.values())
    ]
    if as_json:
        print(
            json.dumps(rows + [{"name": name, "repository": source} for name, source in HUB_MODELS.items()])
        )
        return
    for row in rows:
        print("{name:<9}{kind:<7}{megabytes:5.1f} MB  on {backbone}".format_map(row))
    for name, source in HUB_MODELS.items():
        print(f"{name:<9}both   {source}, downloaded on first use; takes --prompt")
