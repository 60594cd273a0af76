import json
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import msgspec
import pytest

from mimawari.events.inbound import Comment
from mimawari.events.schemas import documents
from mimawari.policy.decide import decide
from mimawari.policy.site import DEFAULT_POLICY
from tests.newsroom import about, article, assessment, comment


def validate(topic, message):
    jsonschema.validate(message, json.loads(Path(f"schemas/{topic}.schema.json").read_text()))


def test_the_schemas_are_current():
    assert {path.name: path.read_bytes() for path in Path("schemas").iterdir()} == documents(), "run: make schemas"


def test_the_schemas_take_what_the_contract_allows_and_no_more():
    validate("articles", article(1))
    for event in (comment(1, parent_id=None, created_at=1798880400, extra=1), about("delete"), about("report")):
        validate("comments", event)
    for scores in (assessment(toxicity=1.0, spans=[(0, 1)]), None):
        made = decide(Comment(site="s", comment_id="c", text="x"), scores, DEFAULT_POLICY, datetime.now(UTC))
        validate("decisions", msgspec.to_builtins(made))
    for event in (about("comment"), comment(text="x" * 20_001)):
        with pytest.raises(jsonschema.ValidationError):
            validate("comments", event)
