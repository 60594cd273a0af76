"""Hold the evidence against the promises. It knows the documented contract, and nothing of how decisions are made."""

import base64
import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from math import inf
from typing import Any

from mimawari.drill.evidence import TAG, Ended, Evidence, Given

RESUME_WITHIN = 30
_LONGEST_TEXT = 20_000


class Checker:
    """Each check yields its breaches. `sent` is what Kafka acknowledged."""

    def __init__(self, found: Evidence, sent: Collection[bytes], given: Sequence[Given], ends: Sequence[Ended]) -> None:
        self._found, self._sent, self._given, self._ends = found, sent, given, ends
        self._events: list[Any] = []
        self._bad: set[bytes] = set()
        self._partition: dict[str, int] = {}
        for posted in found.topics["comments"]:
            if event := _sound(posted.value):
                self._events.append(event)
                self._partition[event["comment_id"]] = posted.partition
            else:
                self._bad.add(posted.value)
        self._deleted = {each["comment_id"] for each in self._events if each["type"] == "delete"}
        self._texts: dict[str, dict[str, int]] = defaultdict(dict)
        """Each comment's texts, in the order that they first came, with their revisions."""
        for each in self._events:
            if each["type"] == "comment":
                self._texts[each["comment_id"]].setdefault(each["text"], each["revision"])
        self._published = found.parsed("decisions")
        self._history: dict[str, dict[int, Any]] = defaultdict(dict)
        for each in self._published:
            self._history[each["comment_id"]][each["seq"]] = each
        self._stored = [json.loads(body) for (body,) in found.tables["decisions"]]
        self._rows = {row["comment_id"]: row for row in found.tables["comments"]}
        self._queues = dict(map(tuple, found.tables["review_items"]))

    def breaches(self) -> dict[str, list[str]]:
        slow = (f"{fault}: {seconds:.0f} s" for fault, seconds in self.pauses() if seconds > RESUME_WITHIN)
        lost = self._lost_events(), self._lost_comments(), self._lost_decisions(), self._lost_letters()
        return {
            "nothing is lost": [breach for some in lost for breach in some],
            "no `seq` has two decisions": list(self._doubled()),
            "no verdict is overridden": list(self._overridden()),
            "no deleted text is back": list(self._undeleted()),
        } | ({f"work resumes within {RESUME_WITHIN} s": list(slow)} if self._ends else {})

    def pauses(self) -> list[tuple[str, float]]:
        """From each fault's end until every partition of comments has had a new automatic decision published."""
        work: dict[int, list[tuple[float, float]]] = {number: [] for number in self._partition.values()}
        for posted, each in zip(self._found.topics["decisions"], self._published, strict=True):
            if each["seq"] == 1 and each["comment_id"] in self._partition:
                made_at = datetime.fromisoformat(each["decided_at"]).timestamp()
                work[self._partition[each["comment_id"]]].append((made_at, posted.at))
        ordered = list(map(sorted, work.values()))
        return [
            (fault, max(min((at for _, at in its[bisect_left(its, (end,)) :]), default=inf) for its in ordered) - end)
            for fault, end in self._ends
        ]

    def _lost_events(self) -> Iterator[str]:
        topics, tables = self._found.topics, self._found.tables
        for raw in set(self._sent) - {each.value for each in topics["comments"] + topics["articles"]}:
            yield f"an event is not on its topic: {raw[:80]!r}"
        articles = {name for (name,) in tables["articles"]}
        for name in {each["article_id"] for each in self._found.parsed("articles")} - articles:
            yield f"article {name} is not stored"
        notes = {note for (note,) in tables["requests"]}
        for each in self._events:
            note = each.get("reason") or each.get("note")
            if note and note not in notes and each["comment_id"] not in self._deleted:
                yield f"{each['comment_id']}: a request is not stored"

    def _lost_comments(self) -> Iterator[str]:
        earlier = set(map(tuple, self._found.tables["earlier_texts"]))
        for name, texts in self._texts.items():
            if name in self._deleted:
                continue
            row, history, text = self._rows.get(name), self._history[name], _last(texts)
            shown = history[max(history)] if history else None
            if not row or not shown or shown["revision"] != texts[text] or not shown["scores"]:
                yield f"{name}: its last revision has no scored decision"
            elif (row["text"], row["seq"], row["action"]) != (text, shown["seq"], shown["action"]):
                yield f"{name}: the database differs from what the site shows"
            elif any(other != text and (name, other) not in earlier for other in texts):
                yield f"{name}: an earlier text is not kept"
            elif shown["action"] != "allow" and shown["source"] != "patrol" and name not in self._queues:
                yield f"{name}: it is flagged, and in no queue"

    def _lost_decisions(self) -> Iterator[str]:
        stored, published = ({(e["comment_id"], e["seq"]) for e in some} for some in (self._stored, self._published))
        yield from (f"{name}: decision {seq} is not published" for name, seq in stored - published)
        yield from (f"{name}: decision {seq} is not stored" for name, seq in published - stored)

    def _lost_letters(self) -> Iterator[str]:
        letters, published = self._found.tables["dead_letters"], self._found.parsed("dead-letters")
        kept, erased = {row["original"] for row in letters}, {row["comment_id"] for row in letters}
        for raw in self._bad - kept:
            if (name := re.findall(TAG, raw.decode(errors="replace"))[0]) not in erased & self._deleted:
                yield f"{name}: a bad event is no dead letter"
        for number in {row["id"] for row in letters} - {each["id"] for each in published}:
            yield f"dead letter {number} is not published"
        for each in published:
            if each["original"] and base64.b64decode(each["original"]) not in self._bad:
                yield f"dead letter {each['id']} is a sound event"

    def _doubled(self) -> Iterator[str]:
        first: dict[tuple[str, int], Any] = {}
        for each in self._published + self._stored:
            if first.setdefault((each["comment_id"], each["seq"]), each) != each:
                yield f"{each['comment_id']}: two decisions have seq {each['seq']}"

    def _overridden(self) -> Iterator[str]:
        """Only new text lets automation speak again, and what patrol hid stays hidden until patrol looks again."""
        recorded = set(map(tuple, self._found.tables["verdicts"]))
        for given in self._given:
            name, history = given.comment_id, self._history[given.comment_id]
            its = history.get(given.seq, {})
            if (its.get("source"), its.get("action"), its.get("revision")) != ("patrol", given.action, given.revision):
                yield f"{name}: verdict {given.seq} is not on the topic"
            if (name, given.seq, given.action) not in recorded:
                yield f"{name}: verdict {given.seq} is not in the database"
            is_edited = bool(self._texts[name]) and _last(self._texts[name]) != given.text
            for seq in sorted(seq for seq in history if seq > given.seq):
                if history[seq]["source"] == "patrol":
                    break
                if not (is_edited or name in self._deleted) or (given.action == "hide" != history[seq]["action"]):
                    yield f"{name}: decision {seq} overrides verdict {given.seq}"
            if given.heard_plea and self._queues.get(name) == "appeal":
                yield f"{name}: an appeal that verdict {given.seq} answered is open again"

    def _undeleted(self) -> Iterator[str]:
        for name in self._deleted:
            if not ((row := self._rows.get(name)) and row["deleted"]) or name in self._queues:
                yield f"{name}: it is not deleted"
        for table, names in self._found.tagged.items():
            yield from (f"{name}: its text is in the table {table}" for name in names & self._deleted)
        for topic in ("decisions", "signals", "alerts"):
            if any(re.search(TAG.encode(), each.value) for each in self._found.topics[topic]):
                yield f"there is text on the topic {topic}"


def _sound(raw: bytes) -> Any:
    """The event, unless it has one of the flaws that a drill's bad events have."""
    try:
        event = json.loads(raw)
        datetime.fromisoformat(event.get("created_at", "2000-01-01"))
    except ValueError:
        return None
    is_known = event["type"] in ("comment", "delete", "report", "appeal")
    return event if is_known and len(event.get("text", "")) <= _LONGEST_TEXT else None


def _last(texts: dict[str, int]) -> str:
    """The last to come of the highest revision."""
    return max(reversed(texts), key=texts.__getitem__)
