"""From bytes to an event or a refusal."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from mimawari.events.inbound import MAX_EVENT_BYTES, MAX_ID, MAX_TEXT, Comment, Event
from mimawari.events.outbound import Cause
from mimawari.events.text import storable

_EXACT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
FIELDS = {kind.__struct_config__.tag: frozenset(kind.__struct_fields__) for kind in get_args(Event)}
"""The fields of each type of event."""
_IDS = ("site", "event_id", "article_id", "comment_id", "parent_id", "author_id", "reporter_id")
TEXTS = ("text", "title", "body", "reason", "note")
_EPOCH = re.compile(r"\d{9,19}(\.\d+)?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.年-](\d\d?)[/.月-](\d\d?)日?[ T]+(\d\d?):")


class Refusal(msgspec.Struct, frozen=True):
    """Why an event cannot be used. The detail never quotes it."""

    cause: Cause
    detail: str
    comment: Comment | None = None
    """As much of the comment as could be read, if the event is one and says which."""
    about: tuple[str, str] | None = None
    """The comment that the event names, whatever its type, so that a delete can erase its bytes."""
    names_revision: bool = True
    """False if the comment's `revision` is unreadable, so that it may be about any."""


def decode(raw: bytes) -> Event | Refusal:
    if len(raw) <= MAX_EVENT_BYTES and b"\\u0000" not in raw:
        try:
            return _EXACT.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            pass  # It may only be spelt another way: a numeric id, an epoch time, a lone surrogate.
    try:
        fields, readable = parse(raw.decode("utf-8-sig", "surrogatepass")), True
    except UnicodeDecodeError:
        fields, readable = parse(raw.decode("utf-8-sig", "replace")), False
    if isinstance(fields, Refusal):
        site, comment_id = named(raw, "site"), named(raw, "comment_id")
        return replace(fields, about=(site, comment_id)) if site and comment_id else fields
    return _interpret(fields, len(raw)) if readable else _refuse(fields, "malformed", "the bytes are not UTF-8")


def parse(text: str) -> dict[str, Any] | Refusal:
    """A JSON object. The standard parser is the one that lets lone surrogates and raw line breaks through."""
    try:
        fields = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return Refusal("malformed", f"not JSON: {error.msg} (character {error.pos + 1})")
    except (ValueError, RecursionError):
        return Refusal("malformed", "the JSON is nested too deeply, or holds an endless number")
    return fields if isinstance(fields, dict) else Refusal("malformed", "not a JSON object")


def named(raw: bytes, field: str) -> str | None:
    """An id in bytes that may be too broken to parse, so that erasure can still find them."""
    found = re.search(rb'"%s"\s{0,9}:\s{0,9}("(?:[^"\\]|\\.){1,1200}"|\d{1,200}(?=\D))' % field.encode(), raw)
    try:
        value = str(json.loads(found[1])) if found else None
    except ValueError:
        return None
    return value if value and len(value) <= MAX_ID and storable(value) == value else None


def encode(fields: Any) -> bytes:
    """The reverse of `parse`, lone surrogates included."""
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def _interpret(fields: Mapping[str, Any], size: int) -> Event | Refusal:
    """The event that `fields` describe, which took `size` bytes to send."""
    if size > MAX_EVENT_BYTES:
        return _refuse(fields, "too_large", f"the event has {size:,} bytes; the limit is {MAX_EVENT_BYTES:,}")
    if not isinstance(kind := fields.get("type"), str) or kind not in FIELDS:
        return _refuse(fields, "malformed", f"`type` must be one of {', '.join(FIELDS)}")
    fields = {name: value for name, value in fields.items() if name in FIELDS[kind] or name == "type"}
    for name in ("text", "reason", "note"):
        if isinstance(text := fields.get(name), str) and len(text) > MAX_TEXT:
            return _refuse(fields, "too_large", f"`{name}` has {len(text):,} characters; the limit is {MAX_TEXT:,}")
    try:
        event: Event = msgspec.convert(_respell(fields), Event, strict=False)
    except (msgspec.ValidationError, ValueError) as error:
        return _refuse(fields, "malformed", str(error))
    return event


def parse_time(value: object, zone: tzinfo = UTC) -> datetime | None:
    """ISO 8601, in `zone` if it names none, or time since the epoch in s, ms, µs or ns. None if it is neither."""
    try:
        if isinstance(value, str) and not _EPOCH.fullmatch(value.strip()):
            moment = datetime.fromisoformat(_YEAR_FIRST.sub(_iso, value.strip().upper()))
            return moment if moment.tzinfo else moment.replace(tzinfo=zone)
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return None
        seconds = float(value)
        for _ in ("ms", "µs", "ns"):
            seconds = seconds / 1000 if seconds > 3e11 else seconds
        return datetime.fromtimestamp(min(seconds, 2e11), UTC)
    except (ValueError, OverflowError, OSError):
        return None


def _iso(found: re.Match[str]) -> str:
    """Spreadsheets write 2027/1/2 9:00."""
    return "{}-{:0>2}-{:0>2}T{:0>2}:".format(*found.groups())


def _respell(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Known fields in their exact types. Null is the same as absent, and so is an empty id."""
    exact = {name: fields[name] for name in ("type", "revision", "rights_holder") if fields.get(name) is not None}
    for name in _IDS:
        value = fields.get(name)
        if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
            exact[name] = str(int(value))
        elif isinstance(value, str) and storable(value) != value:
            raise ValueError(f"`{name}` holds NUL or a lone surrogate")
        elif value not in (None, ""):
            exact[name] = value
    for name in TEXTS:
        if (value := fields.get(name)) is not None:
            exact[name] = storable(value) if isinstance(value, str) else value
    if fields.get("created_at") not in (None, ""):
        exact["created_at"] = parse_time(fields["created_at"])
        if exact["created_at"] is None:
            raise ValueError("`created_at` is neither ISO 8601 nor a time since the epoch")
    return exact


def _refuse(fields: Mapping[str, Any], cause: Cause, detail: str) -> Refusal:
    """A refusal that keeps each field of the comment that is valid by itself."""
    text = fields.get("text")
    kept = {name: fields.get(name) for name in ("site", "comment_id")}
    kept |= {"type": "comment", "text": text[:MAX_TEXT] if isinstance(text, str) else ""}
    comment = None
    for name in ("site", "revision", "event_id", "article_id", "parent_id", "author_id", "created_at"):
        try:
            comment = msgspec.convert(_respell({name: fields.get(name)} | kept), Comment, strict=False)
        except (msgspec.ValidationError, ValueError):
            continue
        kept[name] = fields.get(name)
    is_comment = fields.get("type") == "comment"
    return Refusal(cause, detail, comment if is_comment else None, comment.key if comment else None, "revision" in kept)
