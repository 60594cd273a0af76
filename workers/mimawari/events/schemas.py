"""JSON Schema and AsyncAPI for the topics, generated from the event types."""

from typing import Any

import msgspec

from mimawari.events.alerts import Alert
from mimawari.events.inbound import Appeal, Article, Comment, Delete, Report
from mimawari.events.outbound import DeadLetter, Decision
from mimawari.events.signals import Signals

_BY_COMMENT = "Keyed by site and comment."
# Each topic's messages, what Mimawari does with it, and its description.
_TOPICS: dict[str, tuple[Any, str, str]] = {
    "comments": (Comment | Delete | Report | Appeal, "receive", _BY_COMMENT),
    "articles": (Article, "receive", "Keyed by site and article."),
    "decisions": (Decision, "send", f'{_BY_COMMENT} The key is a JSON pair: ["news","c1"].'),
    "signals": (Signals, "send", "From the workers to flame watch. Keyed by site and article."),
    "alerts": (Alert, "send", "Keyed by site and article, if any."),
    "dead-letters": (DeadLetter, "send", "Keyed by the letter's id."),
}


def documents() -> dict[str, bytes]:
    """The content of each file in `schemas/`."""
    files: dict[str, Any] = {
        f"{topic}.schema.json": {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(kind)
        for topic, (kind, _, _) in _TOPICS.items()
    }
    payloads, components = msgspec.json.schema_components(
        [kind for kind, _, _ in _TOPICS.values()], ref_template="#/components/schemas/{name}"
    )
    files["asyncapi.json"] = {
        "asyncapi": "3.0.0",
        "info": {"title": "Mimawari", "version": "1"},
        "defaultContentType": "application/json",
        "channels": {
            topic: {
                "address": f"{{prefix}}{topic}",
                "description": description,
                "parameters": {"prefix": {"description": "The setting `topic_prefix`."}},
                # AsyncAPI gives `discriminator` another meaning; each type's `type` field says the same.
                "messages": {topic: {"payload": {k: v for k, v in payload.items() if k != "discriminator"}}},
            }
            for (topic, (_, _, description)), payload in zip(_TOPICS.items(), payloads, strict=True)
        },
        "operations": {
            f"{action}-{topic}": {"action": action, "channel": {"$ref": f"#/channels/{topic}"}}
            for topic, (_, action, _) in _TOPICS.items()
        },
        "components": {"schemas": components},
    }
    return {name: msgspec.json.format(msgspec.json.encode(widen(content))) + b"\n" for name, content in files.items()}


def widen(schema: Any) -> Any:
    """Admit the other spelling of ids and times, which decoding turns into the declared type."""
    if isinstance(schema, list):
        return [widen(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    widened = {name: widen(value) for name, value in schema.items() if name != "x-also"}
    return widened | {"type": [schema["type"], schema["x-also"]]} if "x-also" in schema else widened
