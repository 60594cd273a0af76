"""Labels from an LLM that reads the site's guideline and a few of its labelled comments."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Literal

import msgspec

from mimawari.evaluation.examples import Example
from mimawari.events.scores import TOXICITY_HEADS
from mimawari.learning.answers import digest
from mimawari.learning.llm import Rejection
from mimawari.learning.questions import AS_DATA, Question

_CATEGORIES = TOXICITY_HEADS[1:]
_LONGEST_SHOT = 1000
_TASK = """You label readers' comments for the moderators of a news site, by the site's guideline.

<guideline>
{guideline}
</guideline>

`level` is 0 if the comment is fine, 1 if it is borderline, and 2 if the guideline says to remove it.
`categories` lists those that apply, if any, of: {categories}.
{as_data}
Answer with one JSON object alone: {{"id": "the same id", "level": 0, 1 or 2, "categories": [...]}}"""


class Label(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    level: Literal[0, 1, 2]
    categories: frozenset[str]


def question(guideline: str, examples: Sequence[Example], shots: int) -> Question[Label]:
    task = _TASK.format(guideline=guideline, categories=", ".join(_CATEGORIES), as_data=AS_DATA)
    shown = [
        (each.text, {"level": each.level, "categories": [k for k in _CATEGORIES if k in (each.categories or ())]})
        for each in _pick(examples, shots)
    ]
    return Question(task, Label, _read, lambda _: 100, shown)


def _pick(examples: Sequence[Example], count: int) -> list[Example]:
    """The levels take turns, since a site's labels are nearly all 0. Long comments come last, for their cost."""
    distinct = {each.text: each for each in examples if each.text.strip()}.values()
    ordered = sorted(distinct, key=lambda each: (len(each.text) > _LONGEST_SHOT, digest(each.text)))
    turns = zip_longest(*([each for each in ordered if each.level == level] for level in (2, 0, 1)))
    return sorted([each for turn in turns for each in turn if each][:count], key=lambda each: digest(each.text))


def _read(_: str, fields: dict[str, Any]) -> Label | Rejection:
    try:
        label = msgspec.convert(fields, Label)
    except msgspec.ValidationError:
        return Rejection.MALFORMED
    return label if label.categories.issubset(_CATEGORIES) else Rejection.MALFORMED
