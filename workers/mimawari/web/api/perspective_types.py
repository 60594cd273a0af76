"""The messages of Google's Comment Analyzer API, v1alpha1, which is known as Perspective."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from mimawari.events.scores import Probability

Offset = Annotated[int, Meta(ge=0, lt=2**31, description="In UTF-16 code units.")]
ScoreType = Literal["SCORE_TYPE_UNSPECIFIED", "PROBABILITY", "STD_DEV_SCORE", "PERCENTILE", "RAW"]


class _Message(Struct, rename="camel", omit_defaults=True):
    pass


class TextEntry(_Message):
    text: str = ""
    type: Literal["TEXT_TYPE_UNSPECIFIED", "PLAIN_TEXT", "HTML"] = "TEXT_TYPE_UNSPECIFIED"


class ArticleAndParentComment(_Message):
    article: TextEntry | None = None
    parent_comment: TextEntry | None = None


class Context(_Message):
    """It is checked, and not used."""

    entries: list[TextEntry] = []
    article_and_parent_comment: ArticleAndParentComment | None = None


class AttributeParameters(_Message):
    score_type: ScoreType = "SCORE_TYPE_UNSPECIFIED"
    score_threshold: float = 0


class Score(_Message, omit_defaults=False):
    value: Probability = 0
    type: ScoreType = "PROBABILITY"


class SpanScore(_Message, omit_defaults=False):
    score: Score
    begin: Offset = 0
    end: Offset = 0


class AttributeScores(_Message):
    span_scores: list[SpanScore] = []
    summary_score: Score | None = None


class AboutComment(_Message):
    comment: TextEntry | None = None
    context: Context | None = None
    languages: Annotated[list[str] | str, Meta(description="Echoed, and never used to score.")] = []
    client_token: str = ""
    session_id: str = ""
    community_id: str = ""


class AnalyzeCommentRequest(AboutComment):
    requested_attributes: dict[str, AttributeParameters] = {}
    span_annotations: bool = False
    do_not_store: Annotated[bool, Meta(description="Nothing is stored, whatever this says.")] = False
    drop_unsupported_attributes: bool = False


class AnalyzeCommentResponse(_Message):
    languages: list[str]
    detected_languages: list[str]
    attribute_scores: dict[str, AttributeScores] = {}
    client_token: str = ""


class SuggestCommentScoreRequest(AboutComment):
    attribute_scores: dict[str, AttributeScores] = {}


class SuggestCommentScoreResponse(_Message):
    detected_languages: list[str]
    requested_languages: list[str] = []
    client_token: str = ""
