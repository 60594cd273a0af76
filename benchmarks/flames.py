"""How well flame watch does on one split of the threads. Usage: python -m benchmarks.flames [DATA [SPLIT]]"""

import asyncio
import json
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from mimawari.evaluation.corpus import Corpus
from mimawari.files.reader import Row
from mimawari.learning.conflict import lengthened
from mimawari.local.crowd import thread_events
from mimawari.scoring.build import serving_bundle
from mimawari.scoring.in_process import InProcessScorer
from mimawari.scoring.opinions import conflict
from mimawari.watch.file import flames, signals_in
from mimawari.watch.risk import notes_of

START = datetime(2026, 6, 1, tzinfo=UTC)


def events_of(threads):
    """All on one site, from one moment."""
    return [event for n, thread in enumerate(threads) for event in thread_events(thread, "news", f"t{n}", START)]


async def measure(threads, scorer, toxic_from):
    signals = await signals_in([Row(0, b"", each) for each in events_of(threads)], scorer, print)
    found, is_flame = list(flames(signals)), np.array([each["kind"].startswith("flame") for each in threads])
    rated, labelled, leads = [], [], []
    for thread, flame, its in zip(threads, found, signals.values(), strict=True):
        rows, opinions = thread["comments"], notes_of(its)["opinion"].astype(float)
        replies = [row for row in rows if row["parent"] and row["conflict"]]
        rated += list(conflict(*(opinions[[row[side] - 1 for row in replies]] for side in ("n", "parent"))))
        labelled += [row["conflict"] for row in replies]
        abuse = [place for place, row in enumerate(rows) if row["level"] == 2]
        if thread["kind"].startswith("flame") and abuse[2:]:
            alert = flame.first_alert_at.timestamp() - 1e-4 if flame.first_alert_at else np.inf
            leads.append(sum(each.created_at < alert for each in its) - abuse[2])
    alerted = np.array([each.first_alert_at is not None for each in found])
    counts = [sum(each.toxicity >= toxic_from for each in its) for its in signals.values()]
    kinds = Counter(each["kind"] for each in threads)
    return {
        "auc": roc_auc_score(is_flame, [each.peak_risk for each in found]),
        "auc of a count of toxic comments": roc_auc_score(is_flame, counts),
        "auc of a count of level 2": roc_auc_score(
            is_flame, [sum(c["level"] == 2 for c in t["comments"]) for t in threads]
        ),
        "civil threads that alert": alerted[~is_flame].mean(),
        "flames that alert": alerted[is_flame].mean(),
        "median comments from the third of level 2 to the alert": np.median(leads),
        "alerts before it": f"{sum(each < 0 for each in leads)} of {len(leads)}",
        "spearman": spearmanr(rated, labelled)[0] if rated else None,
        "alerts": {
            k: f"{sum(a for a, t in zip(alerted, threads, strict=True) if t['kind'] == k)} of {n}"
            for k, n in kinds.items()
        },
    }


def main(data=None, split="test"):
    bundle, corpus, draw = serving_bundle(), Corpus(Path(data or ""), split), Random(0)
    sets = {"written_flames": corpus.rows("written_flames")}
    sets["lengthened"] = [lengthened(each, draw) for each in sets["written_flames"]]
    sets["flat"] = [t | {"comments": [row | {"parent": None} for row in t["comments"]]} for t in sets["written_flames"]]
    sets |= {"news_threads": corpus.rows("news_threads")} if data else {}
    for name, threads in sets.items():
        figures = asyncio.run(measure(threads, InProcessScorer(bundle), bundle.manifest.thresholds["toxicity"].review))
        print(name, json.dumps(figures, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
