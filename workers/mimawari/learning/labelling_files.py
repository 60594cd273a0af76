"""What pseudo-labels are made from, and the file that they are written to."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

import msgspec

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Example
from mimawari.events.decode import Refusal
from mimawari.events.inbound import Comment, Delete, Key
from mimawari.files.reader import Row

_LONGEST_GUIDELINE = 100_000


class PseudoLabel(msgspec.Struct, omit_defaults=True):
    text: str
    level: int
    categories: list[str]
    origin: str
    article_id: str | None = None
    created_at: datetime | None = None


def pseudo_label(example: Example, origin: str, comment: Comment | None) -> PseudoLabel:
    place = (comment.article_id, comment.created_at) if comment else (None, None)
    return PseudoLabel(example.text, example.level, sorted(example.categories or ()), origin, *place)


def read_comments(rows: Iterable[Row], fault: Callable[[int, str], None]) -> dict[str, Comment]:
    """The first comment with each text, in the file's order. What was deleted or edited away is left out."""
    comments: list[Comment] = []
    latest: dict[Key, int] = {}
    deleted: set[Key] = set()
    for line, _, event in rows:
        if isinstance(event, Refusal):
            fault(line, event.detail)
        elif isinstance(event, Delete):
            deleted.add(event.key)
        elif isinstance(event, Comment):
            comments.append(event)
            latest[event.key] = max(event.revision, latest.get(event.key, 0))
    distinct: dict[str, Comment] = {}
    for each in comments:
        if each.text.strip() and each.key not in deleted and each.revision == latest[each.key]:
            distinct.setdefault(each.text, each)
    return distinct


def read_guideline(path: Path) -> str:
    advice = "Save the guideline as plain text or Markdown, in UTF-8."
    try:
        guideline = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise MimawariError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise MimawariError(f"{path} is not UTF-8 text. {advice}") from error
    if not guideline or "\0" in guideline:
        raise MimawariError(f"{path} holds no text. {advice}")
    if len(guideline) > _LONGEST_GUIDELINE:
        raise MimawariError(f"{path} has over {_LONGEST_GUIDELINE:,} characters, and every request holds it. Cut it.")
    return guideline


def check_out(out: Path, inputs: Iterable[Path | None]) -> None:
    """Before anything is paid for. Only earlier pseudo-labels are ever replaced."""
    try:
        if out.exists() and (not _is_replaceable(out) or any(e and e.exists() and out.samefile(e) for e in inputs)):
            raise MimawariError(f"{out} is an input, or holds something other than pseudo-labels. Name another --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out.resolve().parent).close()
    except OSError as error:
        raise MimawariError(f"Cannot write {out}: {error.strerror}.") from error


def write(out: Path, labels: Sequence[PseudoLabel]) -> None:
    """Whole or not at all, and readable by the user alone, as a temporary file is."""
    try:
        with NamedTemporaryFile(dir=out.resolve().parent, prefix=f"{out.name}.", delete=False) as file:
            try:
                file.write(msgspec.json.Encoder().encode_lines(labels))
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(out.resolve())
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        raise MimawariError(f"Cannot write {out}: {error.strerror}. The answers are in the cache.") from error


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        try:
            origins = (msgspec.json.decode(line, type=PseudoLabel).origin for line in file)
            return all(origin.startswith(("llm:", "translation:")) for origin in origins)
        except ValueError:
            return False
