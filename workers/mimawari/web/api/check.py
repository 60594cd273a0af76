"""Check a comment before it is posted. Nothing is stored."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from mimawari.events.inbound import Comment, Id, Text, lead
from mimawari.events.outbound import Action, Decision, Evidence, Reason
from mimawari.events.scores import Assessment, Scores
from mimawari.policy.decide import decide
from mimawari.policy.site import Language, Policy
from mimawari.policy.statement import Ground, grounds, prompt
from mimawari.store import articles
from mimawari.web.api.call import Caller, language_of
from mimawari.web.api.errors import Refused, json
from mimawari.web.api.spec import takes

router = APIRouter(tags=["Before posting"])


class Story(Struct):
    title: str = ""
    body: str = ""


class Check(Struct):
    """A comment that is about to be posted."""

    text: Text
    article: Annotated[Story | None, Meta(description="For `off_topic`.")] = None
    article_id: Annotated[Id | int | None, Meta(description="Of an article sent as an event, or a held one.")] = None
    author_id: Annotated[Id | int | None, Meta(description="For the policy's exempt authors.")] = None
    language: Annotated[Language | None, Meta(description="Of the answer. By default, the comment's.")] = None


class Checked(Struct):
    """What the same comment would get as an event."""

    action: Action
    reasons: list[Reason]
    scores: Scores
    evidence: list[Evidence]
    grounds: list[Ground]
    prompt: Annotated[str | None, Meta(description="Plain text to show the poster, if there is anything to ask.")]
    model: str
    policy: str
    watch_only: bool
    would_be: Action | None


@router.post("/v1/check", openapi_extra=takes(Check, Checked))
async def check(call: Caller) -> Response:
    """Decide on a comment, and store nothing. When scoring is down the answer is 503, and never `allow`."""
    asked = await call.read(Check)
    about = lead(asked.article.title, asked.article.body) if asked.article else ""
    if not about.strip():
        keys = [] if asked.article_id is None else [(call.site, str(asked.article_id))]
        about = next(iter((await articles.leads(call.database, keys)).values()), "")
    policy, (assessment,) = await call.policy(), scored(await call.station.assess(call.site, [asked.text], about))
    ids = (None if each is None else str(each) for each in (asked.author_id, asked.article_id))
    decision = decided(call.site, asked.text, assessment, policy, *ids)
    language = asked.language or language_of(asked.text)
    words = grounds(decision, asked.text, policy, language), prompt(decision, asked.text, language)
    found = decision.action, decision.reasons, assessment.scores, decision.evidence
    return json(Checked(*found, *words, assessment.model.version, policy.name, decision.watch_only, decision.would_be))


def scored(assessments: Sequence[Assessment | None]) -> list[Assessment]:
    if not all(assessments):
        raise Refused(503, "The model fails on this text. Treat it as unchecked.")
    return [each for each in assessments if each]


def decided(
    site: str,
    text: str,
    assessment: Assessment,
    policy: Policy,
    author_id: str | None = None,
    article_id: str | None = None,
) -> Decision:
    return decide(
        Comment(site=site, comment_id="", text=text, author_id=author_id, article_id=article_id),
        assessment,
        policy,
        datetime.now(UTC),
    )
