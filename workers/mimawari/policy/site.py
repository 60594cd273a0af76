"""A site's policy, and the TOML file that holds the policies."""

import hashlib
import tomllib
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from mimawari.errors import MimawariError
from mimawari.events.outbound import Reason
from mimawari.events.scores import Model, Probability, ScoreName, Threshold
from mimawari.events.text import fold
from mimawari.policy.phrases import Phrases

Setting = Probability | Literal["never"]
Language = Literal["ja", "en"]
WatchAction = Literal["review", "hide"]
MAX_VERSION = 2**31 - 2


class Override(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What is left out is the model's own threshold."""

    review: Setting | None = None
    hide: Setting | None = None

    def __post_init__(self) -> None:
        if isinstance(self.review, float) and isinstance(self.hide, float) and self.review > self.hide:
            raise ValueError("`review` must not be above `hide`")


class Rules(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Rules that send a comment to review, and never hide it."""

    contact_details: bool = True
    self_harm: bool = True
    link_flood: bool = True
    max_links: Annotated[int, Meta(ge=0)] = 2


class Learning(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    retrain: bool = True
    promote: bool = False
    """Whether a candidate that has done well in shadow goes on without a lead."""
    new_verdicts: Annotated[int, Meta(ge=1, le=1_000_000)] = 1000
    daily_questions: Annotated[int, Meta(ge=0, le=10_000)] = 50


class Policy(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    version: Annotated[int, Meta(ge=0, le=MAX_VERSION)]
    watch_only: bool = False
    thresholds: dict[ScoreName, Override] = {}
    block_phrases: tuple[str, ...] = ()
    allow_phrases: tuple[str, ...] = ()
    exempt_authors: tuple[str | int, ...] = ()
    rules: Rules = Rules()
    audit_rate: Probability = 0.005
    second_review_rate: Probability = 0.02
    clauses: dict[Reason, dict[Language, str]] = {}
    how_to_appeal: dict[Language, str] = {}
    close_flames: bool = False
    learning: Learning = Learning()
    watch_terms: dict[WatchAction, tuple[str, ...]] = {}
    held_articles: frozenset[str] = frozenset()
    braked_models: frozenset[str] = frozenset()
    """These three come and go without a new version, so no file and no name holds them."""

    def __post_init__(self) -> None:
        if not all(fold(phrase).strip() for phrase in self.block_phrases + self.allow_phrases):
            raise ValueError("a phrase is empty, and would match every comment")

    @cached_property
    def name(self) -> str:
        """The version and a digest, so that an edit shows in decisions even if the version was not raised."""
        lasting = replace(self, watch_terms={}, held_articles=frozenset[str](), braked_models=frozenset[str]())
        if lasting == DEFAULT_POLICY:
            return "default"
        return f"{self.version}-{hashlib.sha256(msgspec.json.encode(lasting, order='sorted')).hexdigest()[:8]}"

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.block_phrases, self.allow_phrases)

    @cached_property
    def watched(self) -> dict[WatchAction, Phrases]:
        return {action: Phrases(terms, self.allow_phrases) for action, terms in self.watch_terms.items()}

    @cached_property
    def exempt(self) -> frozenset[str]:
        return frozenset(map(str, self.exempt_authors))

    def threshold(self, name: ScoreName, model: Model) -> Threshold:
        """The site's setting for this reason, else the model's.

        `toxicity` stands for the kinds of abuse too, so a site that sets it alone is not overruled
        by the model's thresholds for each kind.
        """
        layers = [self.thresholds.get(name, Override())]
        if name not in ("profanity", "off_topic"):
            layers.append(self.thresholds.get("toxicity", Override()))
        own = model.thresholds.get(name, Threshold())
        review = next((layer.review for layer in layers if layer.review is not None), own.review)
        hide = next((layer.hide for layer in layers if layer.hide is not None), own.hide)
        return Threshold(None if review == "never" else review, None if hide == "never" else hide)


DEFAULT_POLICY = Policy(version=0)


class Policies(Struct, frozen=True, forbid_unknown_fields=True):
    sites: dict[str, Policy] = {}

    def of(self, site: str) -> Policy:
        return self.sites.get(site, DEFAULT_POLICY)


def parse_policies(toml: str, origin: str) -> Policies:
    try:
        document = tomllib.loads(toml)
    except tomllib.TOMLDecodeError as error:
        raise MimawariError(f"{origin} is not TOML: {error}.") from error
    where = origin
    try:
        # Site by site first, since an error's path would not say which one.
        for site, table in sites.items() if isinstance(sites := document.get("sites"), dict) else ():
            where = f"{origin}, [sites.{site}]"
            if (policy := msgspec.convert(table, Policy)).watch_terms or policy.held_articles or policy.braked_models:
                raise MimawariError(
                    f"{where}: watch terms, held articles and the brake are set in the console, and not here."
                )
        where = origin
        return msgspec.convert(document, Policies)
    except msgspec.ValidationError as error:
        raise MimawariError(f"{where}: {error}. docs/policy.md lists the settings.") from error
