"""Measure a bundle on the corpora or on a site's own comments, beside the n-gram baseline and any peer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from mimawari.evaluation import held_out
from mimawari.evaluation.corpus import THREADS, Corpus
from mimawari.evaluation.examples import Example, levels
from mimawari.evaluation.figures import Figures, Measured, character_f1, share
from mimawari.events.scores import TOXICITY_HEADS, Threshold
from mimawari.events.text import Span, fold
from mimawari.scoring.bundle import Array, Bundle
from mimawari.scoring.engine import Engine, objects
from mimawari.scoring.relevance import Relevance


class Suite:
    def __init__(self, bundle: Bundle, engine: Engine | None = None) -> None:
        self._bundle, self._engine = bundle, engine or Engine.in_process(bundle)

    def toxicity(self, name: str, examples: Sequence[Example]) -> Measured:
        texts = [each.text for each in examples]
        scores, evidence = held_out.assessed(self._engine, texts)
        thresholds = [self._bundle.manifest.thresholds.get(head, Threshold()) for head in TOXICITY_HEADS]
        flagged = (scores >= [each.review or np.inf for each in thresholds]).max(axis=1)
        more = _kinds(examples, scores) | _evidence(examples, flagged, evidence)
        return Measured(name, texts, levels(examples), scores[:, 0], thresholds[0], more, flagged)

    def off_topic(self, held: Corpus) -> Iterator[Measured]:
        relevance, threshold = Relevance(self._bundle), self._bundle.manifest.thresholds["off_topic"]
        for name, language in product(THREADS, ("ja", "en")):
            if not (
                pairs := held_out.relevance_pairs([each for each in held.threads(name) if each.source == language])
            ):
                continue
            texts = objects([pair.text for pair in pairs])
            scores = relevance(objects([fold(text) for text in texts]), objects([pair.lead for pair in pairs]))[0][:, 0]
            for way, rows, off_topic in held_out.off_topic_ways(pairs):
                yield Measured(
                    f"off topic, {name} {language}, {way}", list(texts[rows]), 2 * off_topic, scores[rows], threshold
                )

    def corpora(self, train: Corpus, held: Corpus, peer: "Suite | None" = None) -> Iterator[Measured]:
        """A peer is measured on the English sets."""
        for name, examples in all_sets(held).items():
            yield self.toxicity(name, examples)
            if name == "ja_forum":
                scores = ngram_baseline(train.labelled(name) + train.comments("news_threads", "ja"), examples)
                yield Measured(f"{name}, n-gram baseline", [], levels(examples), scores)
            if peer and "en" in name.split(",")[0].split("_"):
                yield replace(peer.toxicity(f"{name}, peer", examples), more={})
        yield from self.off_topic(held)


def all_sets(held: Corpus) -> dict[str, list[Example]]:
    sets = held_out.toxicity_sets(held) | {"news_threads, padded": held_out.padded(held)}
    sets |= {name: held.yes_or_no(name) for name in ("ja_inspection", "ja_civil_chat", "en_surge")}
    sets |= {name: held.hate(name) for name in ("en_hatexplain", "en_davidson")}
    sets["written_en"] = held.labelled("written_en")
    return {name: examples for name, examples in sets.items() if examples}


def ngram_baseline(train: Sequence[Example], held: Sequence[Example]) -> Array:
    """Character 1- to 4-gram logistic regression."""
    clear = [each for each in train if each.level != 1]
    model = make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(1, 4), min_df=2, sublinear_tf=True, preprocessor=fold),
        LogisticRegression(C=10, class_weight="balanced", solver="liblinear"),
    ).fit([each.text for each in clear], levels(clear) == 2)
    scores: Array = model.decision_function([each.text for each in held])
    return scores


def _kinds(examples: Sequence[Example], scores: Array) -> Figures:
    """How well each kind's score picks out abuse of that kind from other abuse, where there are ten of each."""
    rows = [row for row, each in enumerate(examples) if each.level == 2 and each.categories]
    figures = {}
    for head, kind in enumerate(TOXICITY_HEADS[1:-1], 1):
        wanted = np.array([kind in (examples[row].categories or ()) for row in rows], bool)
        if min(wanted.sum(), (~wanted).sum()) >= 10:
            figures[f"{kind} AUC"] = round(float(roc_auc_score(wanted, scores[rows, head])), 4)
    return figures


def _evidence(examples: Sequence[Example], flagged: Array, evidence: list[list[Span]]) -> Figures:
    """Over the abuse that has labelled spans. A comment that is not flagged gets no evidence."""
    f1 = [
        (character_f1(found if caught else [], each.spans), caught and bool(each.spans))
        for each, caught, found in zip(examples, flagged, evidence, strict=True)
        if each.level == 2 and each.spans is not None
    ]
    if not f1:
        return {}
    overlaps = [value > 0 for value, caught in f1 if caught]
    return {"evidence F1": share([value for value, _ in f1]), "evidence overlaps": share(overlaps)}
