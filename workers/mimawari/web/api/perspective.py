"""Perspective's two methods, on our scores."""

import re
from collections.abc import Callable
from itertools import accumulate, pairwise
from operator import attrgetter

from fastapi import APIRouter, Response

from mimawari.events.inbound import MAX_ID, MAX_TEXT
from mimawari.events.scores import Scores
from mimawari.policy.explain import sentences
from mimawari.store import feedback
from mimawari.web.api.call import Caller, language_of
from mimawari.web.api.check import scored
from mimawari.web.api.errors import Refused, json
from mimawari.web.api.perspective_types import (
    AboutComment,
    AnalyzeCommentRequest,
    AnalyzeCommentResponse,
    AttributeScores,
    Score,
    ScoreType,
    SpanScore,
    SuggestCommentScoreRequest,
    SuggestCommentScoreResponse,
)
from mimawari.web.api.spec import takes

router = APIRouter(prefix="/v1alpha1", tags=["Perspective"])

ATTRIBUTES: dict[str, Callable[[Scores], float]] = {
    "TOXICITY": attrgetter("toxicity"),
    "SEVERE_TOXICITY": lambda scores: max(scores.violence, scores.hate, scores.sexual),
    "IDENTITY_ATTACK": attrgetter("hate"),
    "INSULT": attrgetter("insult"),
    "PROFANITY": attrgetter("profanity"),
    "THREAT": attrgetter("violence"),
    "SEXUALLY_EXPLICIT": attrgetter("sexual"),
}
_CORAL_TOKEN = re.compile(rf"comment:(.{{1,{MAX_ID}}})")


@router.post("/comments:analyze", openapi_extra=takes(AnalyzeCommentRequest, AnalyzeCommentResponse))
async def analyze(call: Caller) -> Response:
    """Score a comment. Nothing is stored."""
    asked = await call.read(AnalyzeCommentRequest, _camel)
    text = _text(asked)
    if not asked.requested_attributes:
        raise Refused(400, "Missing requested_attributes", "requestedAttributes", kind="NO_REQUESTED_ATTRIBUTES")
    wanted = {
        k: v for k, v in asked.requested_attributes.items() if k in ATTRIBUTES or not asked.drop_unsupported_attributes
    }
    for name, parameters in wanted.items():
        if name not in ATTRIBUTES:
            raise Refused(400, f"Unknown requested attribute: {name}")
        _check_type(name, parameters.score_type)
    pieces = [text[start:end] for start, end in sentences(text)] if asked.span_annotations else [text]
    whole, *parts = scored(await call.station.assess(call.site, [text, *pieces] if pieces[1:] else [text]))
    edges = list(pairwise([0, *accumulate(len(piece.encode("utf-16-le")) // 2 for piece in pieces)]))
    answers = {}
    for name, parameters in wanted.items():
        summary, *each = (
            Score(ATTRIBUTES[name](assessment.scores), "PROBABILITY") for assessment in (whole, *(parts or [whole]))
        )
        spans = [SpanScore(score, *edge) for edge, score in zip(edges, each, strict=True)]
        spans = [span for span in spans if span.score.value >= parameters.score_threshold]
        if (is_reached := summary.value >= parameters.score_threshold) or spans:
            answers[name] = AttributeScores(spans, summary if is_reached else None)
    detected: list[str] = [language_of(text)]
    return json(AnalyzeCommentResponse(_languages(asked) or detected, detected, answers, asked.client_token))


@router.post("/comments:suggestscore", openapi_extra=takes(SuggestCommentScoreRequest, SuggestCommentScoreResponse))
async def suggestscore(call: Caller) -> Response:
    """Store the scores that you think a comment should have, with its text, as feedback."""
    asked = await call.read(SuggestCommentScoreRequest, _camel)
    text = _text(asked)
    if not asked.attribute_scores:
        raise Refused(400, "Missing attribute_scores", "attributeScores")
    length = len(text.encode("utf-16-le")) // 2
    for name, given in asked.attribute_scores.items():  # Of any name: some versions of Coral send APPROVED or DELETED.
        scores = [span.score for span in given.span_scores] + ([given.summary_score] if given.summary_score else [])
        if not scores or not all(span.begin <= span.end <= length for span in given.span_scores):
            raise Refused(400, f"attribute_scores for {name} needs a summary_score, or span_scores within the text")
        for score in scores:
            _check_type(name, score.type)
    named = _CORAL_TOKEN.fullmatch(asked.client_token)
    await feedback.save(call.database, call.site, named[1] if named else None, text, asked.attribute_scores)
    return json(SuggestCommentScoreResponse([language_of(text)], _languages(asked), asked.client_token))


def _camel(name: str) -> str:
    """Google takes each field under its name in the protocol buffer too."""
    return re.sub("_([a-z])", lambda found: found[1].upper(), name) if name.islower() else name


def _languages(asked: AboutComment) -> list[str]:
    return [asked.languages] if isinstance(asked.languages, str) else asked.languages


def _text(asked: AboutComment) -> str:
    comment, context = asked.comment, asked.context
    if not comment or not comment.text:
        raise Refused(400, "Comment must be non-empty.", "comment.text", kind="COMMENT_EMPTY")
    if len(comment.text) > MAX_TEXT:
        message = f"Comment text too long. The limit is {MAX_TEXT:,} characters."
        raise Refused(400, message, "comment.text", kind="COMMENT_TOO_LONG")
    if comment.type == "HTML":
        raise Refused(400, "Currently, only 'PLAIN_TEXT' comments are supported", "comment.type")
    if context and context.entries and context.article_and_parent_comment:
        message = "Context can have either entries or article_and_parent_comment, but both fields were populated."
        raise Refused(400, message, "context")
    return comment.text


def _check_type(name: str, score_type: ScoreType) -> None:
    if score_type not in ("SCORE_TYPE_UNSPECIFIED", "PROBABILITY"):
        raise Refused(400, f"Requested score type {score_type} is not supported by attribute {name}")
