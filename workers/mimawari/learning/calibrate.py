"""Turn a bundle's logits into probabilities, and choose its thresholds, on the dev split."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from mimawari.events.scores import TOXICITY_HEADS, ScoreName, Threshold
from mimawari.learning import held_out
from mimawari.learning.corpus import Corpus
from mimawari.learning.finetune import targets
from mimawari.scoring.bundle import Array, Bundle
from mimawari.scoring.encoder import Encoder
from mimawari.scoring.engine import Engine, objects
from mimawari.scoring.heads import Relevance, Toxicity

HIDE_PRECISION = 0.95
REVIEWED_SHARE = 0.02
"""Of fine comments, the most that may go to review for toxicity."""
OFF_TOPIC_SHARE = 0.02


def fit_calibration(bundle: Bundle, dev: Corpus) -> dict[str, Array]:
    """Fitted on the quantised encoder's outputs, since those are what is served."""
    encoder, toxicity, relevance = Encoder(bundle), Toxicity(bundle), Relevance(bundle)
    engine = Engine(bundle, encoder, toxicity, relevance)

    examples = [each for some in held_out.toxicity_sets(dev).values() for each in some]
    windows = engine.windows([each.text for each in examples])
    features = toxicity.features(encoder(windows.ids)[0], objects(windows.texts))
    features = np.maximum.reduceat(features, windows.firsts)
    labels = np.array([targets(each) for each in examples])
    heads = [_logistic(features[:, head], labels[:, head]) for head in range(len(TOXICITY_HEADS))]

    pairs = held_out.relevance_pairs(dev.threads())
    texts, leads = [pair.text for pair in pairs], [pair.lead for pair in pairs]
    windows = engine.windows(texts)
    inputs = engine.pair(windows, encoder(windows.ids)[0], texts, leads, list(range(len(pairs))))
    features = relevance.features(*inputs)
    ways = [_logistic(features[rows], 1.0 * off_topic) for _, rows, off_topic in held_out.off_topic_ways(pairs)]
    return {"toxicity.calibration": np.stack(heads), "relevance.calibration": np.stack(ways)}


def choose_thresholds(engine: Engine, dev: Corpus) -> dict[ScoreName, Threshold]:
    """The lowest thresholds that keep their promise on every dev set."""
    sets = held_out.toxicity_sets(dev).values()
    scored = [(held_out.toxicity_scores(engine, some)[:, 0], held_out.levels(some)) for some in sets]
    review = max(_exceeded_by(scores[levels == 0], REVIEWED_SHARE) for scores, levels in scored)
    # A dev set holds only dozens of hidden comments, so the calibrated score must vouch for each as well.
    hide = hide_threshold(scored, max(review, HIDE_PRECISION))
    pairs = [pair for pair in held_out.relevance_pairs(dev.threads()) if not pair.off_topic]
    return {
        **dict.fromkeys(TOXICITY_HEADS, Threshold(review, hide)),
        # Swearing at no one is borderline at most, and an off-topic comment harms no one.
        "profanity": Threshold(review=max(review, 0.8)),
        "off_topic": Threshold(review=_exceeded_by(held_out.off_topic_scores(engine, pairs), OFF_TOPIC_SHARE)),
    }


def hide_threshold(scored: Sequence[tuple[Array, Array]], lowest: float) -> float | None:
    """The lowest score from which abuse is `HIDE_PRECISION` of what is hidden, in each set of scores and levels.

    Borderline comments count neither way. One more mistake is assumed than was seen, since the lowest score that
    just passes on a small set would fail on the next. None, so that nothing is hidden, if no score passes.
    """
    for threshold in np.arange(lowest, 1, 0.001):
        hidden = [levels[(scores >= threshold) & (levels != 1)] for scores, levels in scored]
        if all((some == 2).sum() / (len(some) + 1) >= HIDE_PRECISION for some in hidden):
            return round(float(threshold), 3)
    return None


def _exceeded_by(scores: Array, share: float) -> float:
    return min(1.0, float(np.floor(np.quantile(scores.astype(float), 1 - share) * 1000) + 1) / 1000)


def _logistic(features: Array, labels: Array) -> Array:
    """Coefficients and then the intercept, for soft labels with gaps."""
    known = ~np.isnan(labels)
    features, labels = features[known], labels[known]
    fitted = LogisticRegression(C=3, max_iter=1000).fit(
        np.concatenate([features, features]), np.repeat([1, 0], len(labels)), np.concatenate([labels, 1 - labels])
    )
    return np.append(fitted.coef_[0], fitted.intercept_).astype(np.float32)
