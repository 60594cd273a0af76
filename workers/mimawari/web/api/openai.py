"""OpenAI's moderation endpoint, on our scores and the site's thresholds."""

import secrets
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from mimawari.events.inbound import Text
from mimawari.events.outbound import ABUSE, Decision
from mimawari.events.scores import Scores
from mimawari.web.api.call import Caller
from mimawari.web.api.check import decided, scored
from mimawari.web.api.errors import Refused, json
from mimawari.web.api.spec import takes

router = APIRouter(tags=["OpenAI"])

MOST_INPUTS = 256
_MOST_CHARACTERS = 100_000
_UNSCORED = ("illicit", "illicit/violent", "self-harm/instructions", "sexual/minors", "violence/graphic")


class TextPart(Struct):
    type: Annotated[Literal["text"], Meta(description="Images are not scored, and are refused.")]
    text: Text


class ModerationRequest(Struct):
    input: Annotated[
        Text | Annotated[list[Text | TextPart], Meta(min_length=1, max_length=MOST_INPUTS)],
        Meta(description="Each string gets a result. Parts of type `text` are one input, and get one."),
    ]
    model: Annotated[str, Meta(description="Ignored.")] = ""


class Moderation(Struct):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: Annotated[dict[str, list[str]], Meta(description="Empty for one that is not scored.")]


class ModerationResponse(Struct):
    id: str
    model: str
    results: list[Moderation]


@router.post("/v1/moderations", openapi_extra=takes(ModerationRequest, ModerationResponse))
async def moderations(call: Caller) -> Response:
    """Classify texts. A category is flagged from the site's review threshold. Nothing is stored."""
    given = (await call.read(ModerationRequest)).input
    inputs: list[str | TextPart] = [given] if isinstance(given, str) else given
    texts = [each if isinstance(each, str) else each.text for each in inputs]
    if sum(map(len, texts)) > _MOST_CHARACTERS:
        raise Refused(400, f"`input` has over {_MOST_CHARACTERS:,} characters in all.", "input")
    if not all(isinstance(each, str) for each in inputs):
        texts = ["\n".join(texts)]
    policy, assessments = await call.policy(), scored(await call.station.assess(call.site, texts))
    results = [
        _result(decided(call.site, text, each, policy), each.scores)
        for text, each in zip(texts, assessments, strict=True)
    ]
    return json(ModerationResponse(f"modr-{secrets.token_hex(12)}", assessments[0].model.version, results))


def _result(decision: Decision, scores: Scores) -> Moderation:
    reasons = set(decision.reasons)
    self_harm, violence = "self_harm" in reasons, (scores.violence, "violence" in reasons)
    found = {
        # Abuse of no particular kind must not go unflagged.
        "harassment": (scores.toxicity, True)
        if reasons & ABUSE == {"toxicity"}
        else (scores.insult, "insult" in reasons),
        "harassment/threatening": violence,
        "hate": (scores.hate, "hate" in reasons),
        "hate/threatening": (min(scores.hate, scores.violence), reasons >= {"hate", "violence"}),
        "self-harm": (float(self_harm), self_harm),
        "self-harm/intent": (float(self_harm), self_harm),
        "sexual": (scores.sexual, "sexual" in reasons),
        "violence": violence,
    }
    every = found | dict.fromkeys(_UNSCORED, (0.0, False))
    flags = {name: flag for name, (_, flag) in every.items()}
    types = {name: ["text"] * (name in found) for name in every}
    return Moderation(any(flags.values()), flags, {name: score for name, (score, _) in every.items()}, types)
