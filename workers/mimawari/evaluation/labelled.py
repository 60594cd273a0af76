"""A site's own labelled comments, from a file."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Example, Taught, example
from mimawari.events.inbound import MAX_ID, MAX_TEXT
from mimawari.events.text import storable
from mimawari.files.export import as_written
from mimawari.files.reader import EventFile

_YES_OR_NO = {
    **dict.fromkeys(["1", "true", "yes", "y", "toxic", "hide", "はい"], 2),
    **dict.fromkeys(["0", "false", "no", "n", "fine", "allow", "いいえ"], 0),
}
_LABELS = {"level": {"0": 0, "1": 1, "2": 2}, "toxic": _YES_OR_NO, "label": _YES_OR_NO}
_MOST_FAULTS = 10


def read_labelled(path: Path, encoding: str) -> list[Example]:
    return [each for each, _ in _read(path, encoding)]


def read_taught(path: Path, encoding: str, origin: str) -> list[Taught]:
    """To train on, so without rows whose `split` is `dev` or `test`. A row may name its own `origin`."""
    labels = []
    for each, fields in _read(path, encoding):
        if each.text.strip() and str(fields.get("split")).strip().casefold() not in ("dev", "test"):
            own = Taught(each, str(fields.get("origin"))[:MAX_ID], str(fields.get("article_id") or ""))
            labels.append(own if own.is_pseudo else replace(own, origin=origin))
    if not labels:
        raise MimawariError(
            f"Every row of {path} is blank or has the `split` dev or test, and those are not trained on."
        )
    return labels


def _read(path: Path, encoding: str) -> list[tuple[Example, dict[str, Any]]]:
    """Every row or none, since figures on a part of a file would mislead."""
    examples, faults = [], []
    with EventFile(path, encoding) as file:
        for line, fields in file.records():
            read = fields if isinstance(fields, str) else _example(fields)
            if isinstance(read, Example) and isinstance(fields, dict):
                examples.append((read, fields))
            elif read:
                faults.append(f"{file.name}, line {line}: {read}")
                if len(faults) == _MOST_FAULTS:
                    break
    if faults or not examples:
        raise MimawariError("\n".join(faults) or f"{path} holds no labelled comment.")
    return examples


def _example(fields: dict[str, Any]) -> Example | str | None:
    """The example, or what is wrong with the row. None for an event that is no comment."""
    if fields.get("type") not in (None, "comment"):
        return None
    text, column = fields.get("text"), next((name for name in _LABELS if fields.get(name) is not None), None)
    if not isinstance(text, str) or len(text) > MAX_TEXT:
        return f"`text` must be text, of at most {MAX_TEXT:,} characters"
    if not column:
        return "no label; give it `level` (0 fine, 1 borderline, 2 remove) or `toxic` (true or false)"
    level = _LABELS[column].get(
        unicodedata.normalize("NFKC", str(fields[column])).strip().casefold().removesuffix(".0")
    )
    if level is None:
        advice = "" if column == "level" else "; for three grades, name the column `level`"
        return f"`{column}` must be one of {', '.join(_LABELS[column])}{advice}"
    kinds = fields.get("categories")
    return example(
        storable(as_written(text)), level, re.findall(r"\w+", str(kinds).casefold()) if kinds else None, None
    )
