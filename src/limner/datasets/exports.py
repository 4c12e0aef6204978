"""Flatten the nested entries of chat datasets and of Label Studio into a file's name and its captions."""

from typing import Any

from limner.datasets.remarks import FIRST_REPLY
from limner.media.walk import is_media_name

_REPLYING_ROLES = ("gpt", "assistant", "model")


def flatten(cells: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Return an entry with plain columns, and any remark on it. An entry of another kind is unchanged."""
    turns = cells.get("conversations") or cells.get("messages")
    if isinstance(turns, list):
        return _flatten_conversation(cells, turns)
    if isinstance(cells.get("data"), dict) and isinstance(cells.get("annotations"), list):
        return _flatten_task(cells), None
    return cells, None


def _flatten_conversation(cells: dict[str, Any], turns: list[Any]) -> tuple[dict[str, Any], str | None]:
    """Read LLaVA's or ShareGPT's format, in which the assistant's reply is the caption."""
    replies = [
        _text_of(turn.get("value", turn.get("content")))
        for turn in _objects(turns)
        if turn.get("from", turn.get("role")) in _REPLYING_ROLES
    ]
    flat = cells | {"caption": replies[:1]}
    files = next((cells[key] for key in ("image", "images", "video", "videos") if cells.get(key)), None)
    if isinstance(files, list):
        if len(files) > 1:
            raise TypeError(f"one conversation is about {len(files)} files; give each file its own entry")
        flat["filename"] = files[0]
    elif files:
        flat["filename"] = files
    return flat, FIRST_REPLY if len(replies) > 1 else None


def _text_of(content: Any) -> Any:
    if isinstance(content, list):
        return " ".join(str(part["text"]) for part in _objects(content) if part.get("text"))
    return content


def _flatten_task(cells: dict[str, Any]) -> dict[str, Any]:
    """Read a task of Label Studio's full export, in which each text area holds captions."""
    files = [value for value in cells["data"].values() if isinstance(value, str) and is_media_name(value)]
    if len(files) != 1:
        raise TypeError(f"a Label Studio task must name one picture or video in 'data', not {len(files)}")
    areas = [
        result
        for annotation in _objects(cells["annotations"])
        if not annotation.get("was_cancelled")
        for result in _objects(annotation.get("result"))
        if result.get("type") == "textarea" and isinstance(result.get("value"), dict)
    ]
    if len(names := sorted({str(area.get("from_name")) for area in areas})) > 1:
        if "caption" not in names:
            raise TypeError(f"the text areas are {' and '.join(names)}; name the one to read 'caption'")
        areas = [area for area in areas if area.get("from_name") == "caption"]
    captions = []
    for area in areas:
        text = area["value"].get("text")
        captions += text if isinstance(text, list) else [text]
    return {"filename": files[0], "caption": captions}


def _objects(values: Any) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []
