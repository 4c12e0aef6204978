"""The model card that is written beside a model's weights."""

from limner.config import ModelConfig


def model_card(config: ModelConfig, description: str, parameters: int) -> str:
    record = config.training
    sources = "\n".join(
        f"| {_cell(source['name'])} | {source['format']} | {source['train']:,} | {source['val']:,} |"
        for source in record["data"]
    )
    items = "held-out items" if record["validation_is_held_out"] else "items that include training items"
    backbone = "trained end to end" if config.backbone.tuned else "frozen"
    time = f"{record['seconds'] / 60:.1f} minutes on {record['processes']} x {record['device']}"
    return f"""\
---
library_name: limner
pipeline_tag: {config.model.kind}-{"to-text" if config.model.kind == "image" else "text-to-text"}
---

# {config.model.architecture.upper()} {config.model.kind} captioner

{description}

Use it with `limner caption FILE --model FOLDER` or `limner.load("FOLDER")`.

| | |
|---|---|
| Parameters | {parameters:,}, without the backbone |
| Backbone | `{config.backbone.name}` at `{config.backbone.revision}`, {backbone} |
| Stored network | the {config.network}, at step {record["step"]:,}, in the {record["stage"]} stage |
| Training time to that step | {time} |
| Validation CIDEr | {record["validation_cider"]:.1f}, on {items} |

| Data | Format | Training items | Validation items |
|---|---|---|---|
{sources}

`config.json` holds the whole recipe. The model knows only the subjects and the style of its training
captions, and describes anything else in their terms.
"""


def _cell(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").replace("|", "\\|").split()) + "`"
