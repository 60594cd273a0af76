"""Templates, and what they need to word and format things. Everything that is put into one is escaped."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from mimawari.events.outbound import Evidence
from mimawari.events.text import Span
from mimawari.policy.site import Language
from mimawari.policy.urgency import is_severe
from mimawari.web import words


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def marked(text: str | None, spans: Iterable[Span | Evidence], longest: int | None = None) -> Markup:
    """The text with its spans marked. If it is too long, the part around the first of them."""
    if not text:
        return Markup()
    ordered = sorted((each.start, each.end) if isinstance(each, Evidence) else each for each in spans)
    first, last = 0, len(text)
    if longest and last > longest:
        first = max(0, min(ordered[0][0] - longest // 4, last - longest)) if ordered else 0
        last = first + longest
    pieces, done = [escape("…" * (first > 0))], first
    for start, end in ordered:
        start, end = max(start, done), min(end, last)
        if start < end:
            pieces += [escape(text[done:start]), Markup("<mark>{}</mark>").format(text[start:end])]
            done = end
    return Markup().join([*pieces, text[done:last], "…" * (last < len(text))])


@cache
def templates(language: Language, zone: ZoneInfo) -> Environment:
    english = language == "en"

    def t(ja: str, en: str) -> str:
        return en if english else ja

    def when(moment: datetime | None, pattern: str = "%Y-%m-%d %H:%M") -> str:
        return moment.astimezone(zone).strftime(pattern) if moment else "–"

    def span(seconds: float | None) -> str:
        if seconds is None:
            return "–"
        units: Sequence[tuple[int, str]] = (86400, t("日", "d")), (3600, t("時間", "h")), (60, t("分", "min"))
        size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, t("秒", "s")))
        return f"{max(0, seconds) / size:.0f} {unit}"

    def age(moment: datetime | None) -> str:
        return span((datetime.now(UTC) - moment).total_seconds() if moment else None)

    environment = Environment(
        loader=PackageLoader("mimawari.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    names = {name: {key: each[english] for key, each in v.items()} for name, v in vars(words).items() if name.isupper()}
    shared: dict[str, Any] = {"t": t, "link": link, "marked": marked, "language": language, "zone": zone}
    environment.globals |= names | shared
    environment.filters |= {"when": when, "span": span, "age": age, "number": "{:,}".format, "percent": "{:.1%}".format}
    environment.filters["json"] = lambda value: msgspec.json.encode(value).decode()
    environment.tests["severe"] = is_severe
    return environment
