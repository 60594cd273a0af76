"""Perspective's and OpenAI's own clients, and Schemathesis, against a server with nothing configured."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httplib2
import httpx2
import openai
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from openai.types import ModerationCreateResponse

from mimawari.local.roles import SERVER, LocalRole
from mimawari.settings import Settings
from tests.newsroom import ABUSE, FINE, mimawari
from tests.services import running

PRODUCTION = ("TOXICITY", "SEVERE_TOXICITY", "IDENTITY_ATTACK", "INSULT", "PROFANITY", "THREAT")


@pytest.fixture(scope="module")
def server(tmp_path_factory, bundle):
    home = tmp_path_factory.mktemp("server")
    role = LocalRole(home, Settings(home=home, kafka=None, triton=None, database_url=None), SERVER)
    role.key = mimawari("keys", "create", "--site", "news", MIMAWARI_HOME=str(home)).stdout.strip()
    role.database = home / "mimawari.db"
    yield from running(role)


def stored(server, query):
    with closing(sqlite3.connect(server.database)) as connection:
        return connection.execute(query).fetchall()


def perspective(server, key=None):
    return discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey=key or server.key,
        discoveryServiceUrl=f"{server.url}/$discovery/rest?version=v1alpha1",
        static_discovery=False,
        http=httplib2.Http(proxy_info=None),
    ).comments()


def analyze(server, text=ABUSE, key=None, **fields):
    body = {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}} | fields
    return perspective(server, key).analyze(body=body).execute()


def test_perspective_scores_its_production_attributes_whatever_language_is_declared(server):
    asked = {"requestedAttributes": {name: {} for name in PRODUCTION}, "clientToken": "t1"}
    answer = analyze(server, languages=["en"], doNotStore=False, **asked)
    scores = {name: each["summaryScore"]["value"] for name, each in answer["attributeScores"].items()}
    assert (tuple(scores), scores["TOXICITY"] > 0.9, scores["IDENTITY_ATTACK"] < 0.5) == (PRODUCTION, True, True)
    assert (answer["languages"], answer["detectedLanguages"], answer["clientToken"]) == (["en"], ["ja"], "t1")
    assert analyze(server, **asked) == answer | {"languages": ["ja"]}
    whole = {"value": scores["TOXICITY"], "type": "PROBABILITY"}
    assert answer["attributeScores"]["TOXICITY"] == {
        "spanScores": [{"begin": 0, "end": len(ABUSE), "score": whole}],
        "summaryScore": whole,
    }
    assert not any(ABUSE.encode() in each.read_bytes() for each in server.database.parent.iterdir())


def test_perspective_gives_sentences_in_utf_16_and_applies_thresholds(server):
    text = "😀𠮷田さん、おめでとうございます。お前みたいなクズは死ね"
    spans = analyze(server, text, spanAnnotations=True)["attributeScores"]["TOXICITY"]["spanScores"]
    assert [(each["begin"], each["end"], each["score"]["value"] > 0.5) for each in spans] == [
        (0, 19, False),
        (19, 30, True),
    ]
    above = {"requested_attributes": {"TOXICITY": {"score_threshold": 0.5}}, "span_annotations": "true"}
    assert analyze(server, text, **above)["attributeScores"]["TOXICITY"]["spanScores"] == spans[1:]
    assert "attributeScores" not in analyze(server, FINE, **above)
    some = analyze(server, requestedAttributes={"FLIRTATION": {}, "INSULT": {}}, dropUnsupportedAttributes=True)
    assert list(some["attributeScores"]) == ["INSULT"]


@pytest.mark.parametrize(
    ("fields", "message", "kind"),
    [
        ({"text": ""}, "Comment must be non-empty.", "COMMENT_EMPTY"),
        ({"text": "x" * 20_001}, "Comment text too long.", "COMMENT_TOO_LONG"),
        ({"requestedAttributes": {}}, "Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES"),
        ({"requestedAttributes": {"SPAM": {}}}, "Unknown requested attribute: SPAM", "INVALID_REQUEST"),
        ({"requestedAttributes": {"INSULT": {"scoreType": "RAW"}}}, "Requested score type RAW", "INVALID_REQUEST"),
        ({"comment": {"text": "x", "type": "HTML"}}, "only 'PLAIN_TEXT'", "INVALID_REQUEST"),
        ({"context": {"entries": [{}], "articleAndParentComment": {}}}, "but both fields", "INVALID_REQUEST"),
        ({"comment": {"text": 1}}, "comment.text", "INVALID_REQUEST"),
        ({"key": "wrong"}, "API key not valid.", "API_KEY_INVALID"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_perspectives_errors(server, fields, message, kind):
    with pytest.raises(HttpError) as caught:
        analyze(server, **fields)
    error = caught.value
    assert (error.status_code, message in error.reason, kind in error.error_details[0].values()) == (400, True, True)
    assert b'"status":"INVALID_ARGUMENT"' in error.content


def test_corals_feedback_is_stored_and_erased_with_its_comment(server):
    def suggest(value):
        body = {
            "comment": {"text": "a suggestion"},
            "context": {"entries": [{"text": '{"Coral_comment_id":"k1"}'}]},
            "attributeScores": {"TOXICITY": {"summaryScore": {"value": value}}},
            "languages": ["en"],
            "communityId": "Coral:https://news.example",
            "clientToken": "comment:k1",
        }
        return perspective(server).suggestscore(body=body).execute()

    suggest(1)
    assert suggest(0) == {"clientToken": "comment:k1", "detectedLanguages": ["en"], "requestedLanguages": ["en"]}
    query = "SELECT text, scores FROM feedback WHERE comment_id = 'k1'"
    assert stored(server, query) == [
        ("a suggestion", '{"TOXICITY":{"summaryScore":{"value":0.0,"type":"PROBABILITY"}}}')
    ]
    older = {
        "comment": {"text": "other"},
        "attributeScores": {"APPROVED": {"summaryScore": {}, "spanScores": [{"score": {}}]}},
    }
    assert perspective(server).suggestscore(body=older).execute() == {"detectedLanguages": ["en"]}
    httpx2.delete(f"{server.url}/v1/comments/k1", params={"key": server.key}, trust_env=False)
    suggest(1)
    assert stored(server, query) == []
    with pytest.raises(HttpError, match="summaryScore"):
        suggest(2)


def moderations(server, key=None):
    http = httpx2.Client(trust_env=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key or server.key, http_client=http).moderations


def test_openais_client(server):
    texts = [FINE, ABUSE, "I will find you and kill you.", "もう死にたい"]
    raw = moderations(server).with_raw_response.create(model="omni-moderation-latest", input=texts)
    fine, abuse, threat, distress = ModerationCreateResponse.model_validate_json(raw.text, strict=True).results
    assert (fine.flagged, abuse.flagged, abuse.categories.harassment) == (False, True, True)
    assert (threat.categories.violence, threat.category_scores.harassment_threatening > 0.5) == (True, True)
    assert distress.categories.self_harm_intent
    assert (abuse.category_applied_input_types.illicit, abuse.category_applied_input_types.hate) == ([], ["text"])
    for one in (ABUSE, [{"type": "text", "text": FINE}, {"type": "text", "text": ABUSE}]):
        assert [each.flagged for each in moderations(server).create(input=one).results] == [True]


def test_openais_errors(server):
    with pytest.raises(openai.AuthenticationError) as caught:
        moderations(server, "wrong").create(input=FINE)
    assert caught.value.code == "invalid_api_key"
    with pytest.raises(openai.BadRequestError) as caught:
        moderations(server).create(input=[{"type": "image_url", "image_url": {"url": "data:,"}}])
    assert (caught.value.param, caught.value.type) == ("input[0].type", "invalid_request_error")


def test_schemathesis_finds_no_fault(server, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["--header", f"Authorization: Bearer {server.key}", "--seed", "1", "--max-examples", "30", "--no-color"]
    done = subprocess.run([*command, "--phases", "coverage,fuzzing"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout[-6000:]
    assert "Tested: 12" in done.stdout
