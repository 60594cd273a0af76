"""Kinds of comment that the default model and policy must get right. Nothing is trained on these lines."""

from mimawari.places import resource
from tests.newsroom import json_lines, mimawari

CASES = resource("data") / "cases.jsonl"


def test_each_case_is_allowed_or_flagged_as_it_should_be():
    cases, decisions = json_lines(CASES.read_text()), json_lines(mimawari("moderate", CASES).stdout)
    wrong = [
        (case["kind"], decision["action"])
        for case, decision in zip(cases, decisions, strict=True)
        if (decision["action"] == "allow") != (case["expect"] == "allow")
    ]
    assert wrong == []
