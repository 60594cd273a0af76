"""The files of a pseudo data set. Its two tables are for people to edit, so they are read as spreadsheets save them."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Annotated, TypeVar
from unicodedata import normalize

import msgspec
from jinja2 import Template
from msgspec import Meta, Struct

from mimawari.errors import MimawariError
from mimawari.events.decode import parse_time
from mimawari.events.inbound import Text
from mimawari.events.text import storable
from mimawari.files import export
from mimawari.files.reader import EventFile
from mimawari.learning.pseudo import MOST, Levels, Opinion

T = TypeVar("T")

OPINIONS, CONFLICTS, ELBOW = "opinions.csv", "conflicts.csv", "elbow.svg"
_PLOT = Template(
    """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 560 300" font-family="sans-serif" font-size="12">
<rect width="560" height="300" fill="#fff"/><text x="60" y="20" font-size="14">The elbow: k = {{ k }}</text>
<path d="M60 36V260H540" fill="none" stroke="#888"/><text x="300" y="294" text-anchor="middle">clusters</text>
<text transform="translate(16 150) rotate(-90)" text-anchor="middle">inertia</text>
<text x="54" y="48" text-anchor="end">{{ "%.1f"|format(top) }}</text>
<text x="54" y="256" text-anchor="end">{{ "%.1f"|format(bottom) }}</text>
<polyline fill="none" stroke="#2b5a8c" stroke-width="2" points="{% for x, y in points %}{{ x }},{{ y }} {% endfor %}"/>
{% for x, y in points %}<text x="{{ x }}" y="276" text-anchor="middle">{{ loop.index }}</text>
<circle cx="{{ x }}" cy="{{ y }}" r="{{ 7 if loop.index == k else 3 }}"
 fill="{{ '#c43' if loop.index == k else '#2b5a8c' }}"/>
{% endfor %}</svg>
"""
)


class _Said(Struct):
    text: Text


class _Opinion(_Said):
    cluster: int
    time: str


class _Conflict(Struct):
    cluster_a: int
    cluster_b: int
    level: Annotated[int, Meta(ge=1, le=5)]


def read_texts(path: Path, encoding: str) -> list[str]:
    """The distinct `text` of each row."""
    texts = dict.fromkeys(storable(row.text) for _, row in _rows(path, encoding, _Said, "text") if row.text.strip())
    return list(texts)


def write(folder: Path, opinions: Sequence[Opinion], levels: Levels, inertias: Sequence[float]) -> None:
    tables: dict[str, list[Sequence[object]]] = {
        OPINIONS: [Opinion._fields, *opinions],
        CONFLICTS: [_Conflict.__struct_fields__, *((*pair, level) for pair, level in levels.items())],
    }
    for name, rows in tables.items():
        (folder / name).write_text(export.MARK + export.lines(rows), "utf-8", newline="")
    top, bottom, step = max(inertias), min(inertias), 460 / (len(inertias) - 1)
    points = [
        (round(70 + n * step), round(252 - 208 * (e - bottom) / (top - bottom or 1))) for n, e in enumerate(inertias)
    ]
    k = max(opinion.cluster for opinion in opinions)
    (folder / ELBOW).write_text(_PLOT.render(points=points, top=top, bottom=bottom, k=k))


def read(folder: Path, encoding: str) -> tuple[list[Opinion], Levels]:
    opinions, levels = [], Levels()
    for line, row in _rows(folder / OPINIONS, encoding, _Opinion, "text"):
        if not (time := parse_time(row.time)):
            raise MimawariError(
                f"{folder / OPINIONS}, line {line}: write `time` with its year first, as in 2027-01-02 09:00."
            )
        opinions.append(Opinion(line, storable(export.as_written(row.text)), row.cluster, time))
    for line, each in _rows(folder / CONFLICTS, encoding, _Conflict, "level"):
        pair = min(each.cluster_a, each.cluster_b), max(each.cluster_a, each.cluster_b)
        if levels.setdefault(pair, each.level) != each.level:
            raise MimawariError(
                f"{folder / CONFLICTS}, line {line}: clusters {pair[0]} and {pair[1]} have another level above."
            )
    if len(opinions) < 2:
        raise MimawariError(f"{folder / OPINIONS} holds no pair of opinions.")
    for pair in combinations_with_replacement(sorted({each.cluster for each in opinions}), 2):
        if pair not in levels:
            raise MimawariError(f"{folder / CONFLICTS} has no level for clusters {pair[0]} and {pair[1]}. Add a row.")
    return opinions, levels


def _rows(path: Path, encoding: str, kind: type[T], column: str) -> Iterator[tuple[int, T]]:
    with EventFile(path, encoding, column=column) as file:
        for number, (line, fields) in enumerate(file.records()):
            if number == MOST:
                raise MimawariError(f"{path} has over {MOST:,} rows. Take a sample.")
            try:
                if isinstance(fields, str):
                    raise msgspec.ValidationError(fields)
                if fields.get("type") in (None, "comment"):
                    plain = {k: normalize("NFKC", v) for k, v in fields.items() if k != "text" and isinstance(v, str)}
                    yield line, msgspec.convert(fields | plain, kind, strict=False)
            except msgspec.ValidationError as error:
                raise MimawariError(f"{path}, line {line}: {error}.") from None
