"""Events over HTTP, by the same steps as from Kafka."""

import json as standard_json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from mimawari.events.decode import Refusal, encode
from mimawari.events.inbound import Event
from mimawari.events.outbound import Decision
from mimawari.stream import metrics
from mimawari.stream.batch import Batch, Record
from mimawari.web.api.call import Caller, field_in
from mimawari.web.api.errors import Refused, json
from mimawari.web.api.spec import takes

router = APIRouter(tags=["Events and decisions"])

MOST_EVENTS = 1000
LARGEST_BODY = 5_000_000
_NOT_SPACE = re.compile(r"\S")
_DECODER = standard_json.JSONDecoder(strict=False)


class Accepted(Struct):
    """The events are committed."""

    accepted: int
    decisions: Annotated[
        list[Decision], Meta(description="The current one of each comment sent, unless it is deleted.")
    ]


@router.post("/v1/events", openapi_extra=takes(Event | Annotated[list[Event], Meta(max_length=MOST_EVENTS)], Accepted))
async def send_events(call: Caller) -> Response:
    """Send one event, an array of them, or JSON Lines. `site` may be left out. It is safe to send them again.

    If one is malformed, none is accepted. A comment that is over a limit gets 413 and `review`, and the
    others are accepted.
    """
    documents, is_many = _documents(await call.text(LARGEST_BODY))
    records = []
    for index, fields in enumerate(documents):
        if not isinstance(fields, dict):
            raise _refusal(400, "an event must be a JSON object", index, is_many)
        if str(fields.get("site") or call.site) != call.site:
            raise _refusal(403, "`site` is not this key's", index, is_many)
        try:
            records.append(Record(encode(fields | {"site": call.site})))
        except RecursionError:
            raise _refusal(400, "the JSON is nested too deeply", index, is_many) from None
    batch = Batch(records, "")
    refused = {index: each for index, each in enumerate(batch.events) if isinstance(each, Refusal)}
    # A poster can make a comment too long, and must not be able to block the others or go unreviewed that way.
    for index, each in refused.items():
        if each.cause != "too_large" or not each.comment:
            raise _refusal(413 if each.cause == "too_large" else 400, each.detail, index, is_many)
    decisions = await call.station.take_events(batch)
    metrics.EVENTS.inc(len(records))
    for index, each in refused.items():
        raise _refusal(413, f"{each.detail}. It is unscored, and any other events are accepted", index, is_many)
    return json(Accepted(len(records), decisions))


def _documents(text: str) -> tuple[list[Any], bool]:
    """The events, and whether they came as several."""
    documents: list[Any] = []
    text, at = text.strip(), 0
    try:
        while len(documents) <= MOST_EVENTS and (at < len(text) or not documents):
            document, at = _DECODER.raw_decode(text, at)
            documents.append(document)
            at = following.start() if (following := _NOT_SPACE.search(text, at)) else len(text)
        is_array = len(documents) == 1 and isinstance(documents[0], list)
        documents = documents[0] if is_array else documents
    except standard_json.JSONDecodeError as error:
        raise Refused(
            400, f"The body is not JSON: {error.msg} (line {error.lineno}, column {error.colno}).", "body"
        ) from None
    except (ValueError, RecursionError):
        raise Refused(400, "The body is nested too deeply, or holds an endless number.", "body") from None
    if len(documents) > MOST_EVENTS:
        raise Refused(413, f"A request holds at most {MOST_EVENTS:,} events.", "body")
    return documents, is_array or len(documents) > 1


def _refusal(status: int, detail: str, index: int, is_many: bool) -> Refused:
    path = ".".join(filter(None, [f"[{index}]" * is_many, field_in(detail)]))
    return Refused(status, f"Event {index}: {detail}." if is_many else f"{detail}.", path or "body")
