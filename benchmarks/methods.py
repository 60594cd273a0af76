"""What each method adds, and how many labels it takes. Figures are average precision on the dev splits.

python -m benchmarks.methods DATA parts [SPLIT]       the default bundle, with parts of it switched off
python -m benchmarks.methods DATA relevance [SPLIT]   its relevance towers, by feature and by length
python -m benchmarks.methods DATA baselines           n-grams and doc2vec, by the number of labels
python -m benchmarks.methods DATA VARIANT [LESSONS]   a small Japanese model, trained for the purpose
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgspec
import numpy as np
from sklearn.metrics import roc_auc_score

from mimawari.evaluation import held_out
from mimawari.evaluation.corpus import THREADS, Corpus
from mimawari.evaluation.examples import Remark, Thread, levels
from mimawari.evaluation.figures import Measured
from mimawari.evaluation.suite import Suite, ngram_baseline
from mimawari.events.text import fold
from mimawari.learning.draft import Draft
from mimawari.learning.pretrain import models, pretrain
from mimawari.learning.recipe import Recipe
from mimawari.learning.train import train_bundle
from mimawari.learning.variations import disguised
from mimawari.scoring.build import DEFAULT_BUNDLE, build, serving_bundle
from mimawari.scoring.bundle import TOKENIZER, Bundle
from mimawari.scoring.engine import Engine, objects
from mimawari.scoring.heads import Toxicity
from mimawari.scoring.relevance import Relevance
from mimawari.scoring.windows import by_length, load_tokenizer

SMALL = Recipe(epochs=3, without=frozenset(["english"]))
LABELS = (250, 1000, 4000)
VARIANTS = {
    **dict.fromkeys(["usual", "pretrained", "taught"], SMALL),
    **{
        f"without-{each}": replace(SMALL, without=SMALL.without | {each})
        for each in ("written", "civil", "grades", "disguises", "padding")
    },
    **{f"labels-{count}": replace(SMALL, forum_rows=count) for count in LABELS},
    "labels-1000-without-written": replace(SMALL, forum_rows=1000, without=SMALL.without | {"written"}),
}


def japanese_sets(dev):
    forum, random = dev.labelled("ja_forum"), Random(0)
    news = [each for name in THREADS for each in dev.comments(name, "ja")]
    spaced = [replace(each, text=random.choice("　\u200b").join(each.text)) for each in forum]
    respelt = [disguised(each, random) for each in news]
    return {"forum": forum, "news": news, "padded": held_out.padded(dev), "respelt": respelt, "spaced": spaced}


def show(name, engine, bundle, sets, **more):
    figures = {"variant": name}
    for each, examples in sets.items():
        measured = Suite(bundle, engine).toxicity(each, examples)
        figures[each] = measured.figures()["average precision"]
        if each == "forum":
            abusive, scores = measured.clear
            figures["forum Brier"] = round(float(((scores - abusive) ** 2).mean()), 4)
    print(json.dumps(figures | more), flush=True)


def variant(data, name, lessons=None, base=None):
    manifest, train = Bundle.open(DEFAULT_BUNDLE).manifest, Corpus(data, "train")
    manifest = msgspec.structs.replace(manifest, layers=6, base=base or manifest.base)
    recipe = replace(VARIANTS[name], lessons=(Path(lessons),) if name == "taught" else ())
    with TemporaryDirectory() as scratch:
        if name == "pretrained":
            replies = [Thread(row["comment"], [Remark(row["reply"], None)]) for row in train.rows("ja_forum_replies")]
            pretrain(manifest, [train.reports(), train.threads(), replies], 1, Path(scratch))
            recipe = replace(recipe, start=Path(scratch))
        bundle = build(train_bundle(data, Path(scratch), manifest, recipe), Path(scratch))
        engine, dev = Engine.in_process(bundle), Corpus(data, "dev")
        engine.judge.doubt_everything()
        moved = {
            each.name: each.figures()["AUC"] for each in Suite(bundle, engine).off_topic(dev) if "moved" in each.name
        }
        show(name, engine, bundle, japanese_sets(dev), **moved)


def unquantised(bundle):
    """The `bert` stage in float32, from the base and the adapters."""
    network = models(bundle.manifest, None)[0].eval().requires_grad_(False)
    weights = {name: array.astype(np.float32) for name, array in bundle.weights("encoder.").items()}
    for name, parameter in [*network.bert.named_parameters(), *network.marks.named_parameters("marks")]:
        if name in weights:
            scale = weights[f"{name}.scale"][:, None] if f"{name}.scale" in weights else 1
            parameter.copy_(network.tensor(weights[name] * scale))

    def bert(ids):
        vectors = np.empty((len(ids), 2 * network.words.shape[1]), np.float32)
        for rows, width in by_length(ids, 2048):
            vectors[rows] = network(ids[rows, :width])[0].cpu()
        return vectors, np.full((*ids.shape, 6), -99, np.float32)

    return bert


def parts(data, split="dev"):
    bundle, sets = serving_bundle(), japanese_sets(Corpus(data, split))
    show("as served", Engine.in_process(bundle), bundle, sets)
    with patch("mimawari.scoring.engine.fold", str), patch("mimawari.scoring.cascade.unfold", lambda _, spans: spans):
        show("without folding", Engine.in_process(bundle), bundle, sets)
    encoder_alone = np.broadcast_to(np.float32([1, 0, 0]), (2, 6, 3))
    for name, changes in {
        "n-grams alone": {"cascade.doubt": np.full(2, np.inf)},
        "encoder alone, uncalibrated": {"cascade.doubt": np.full(2, -np.inf), "toxicity.calibration": encoder_alone},
        "without the cascade": {"cascade.doubt": np.full(2, -np.inf)},
    }.items():
        draft = Draft(bundle.folder, bundle.manifest, bundle.version, bundle.weights("") | changes)
        show(name, Engine.in_process(draft), draft, sets)
    engine = Engine(draft, unquantised(bundle), Toxicity(draft), Relevance(draft))
    show("without the cascade or quantisation", engine, draft, {each: sets[each] for each in ("forum", "news")})


def relevance(data, split="dev"):
    """AUC for moved Japanese comments: of the score, of single features, and for comments joined to news length."""
    model, random = Relevance(serving_bundle()), Random(0)
    threads = [each for each in Corpus(data, split).threads("news_threads") if each.source == "ja"]
    on_topic = [[remark.text for remark in each.remarks if remark.on_topic] for each in threads]
    joined = [
        replace(thread, remarks=[Remark("".join(random.sample(texts, 4))) for _ in range(20)])
        for thread, texts in zip(threads, on_topic, strict=True)
    ]
    for name, some in {"as written": threads, "four joined": joined}.items():
        pairs = [pair for pair in held_out.relevance_pairs(some) if pair.movable]
        texts, leads = objects([fold(pair.text) for pair in pairs]), objects([pair.lead for pair in pairs])
        features = model.features(texts, leads)
        scores = {"score": model(texts, leads)[0], "cosine alone": -features[:, 0], "like words alone": -features[:, 1]}
        moved = [pair.moved for pair in pairs]
        print(json.dumps({"comments": name} | {k: round(roc_auc_score(moved, v), 3) for k, v in scores.items()}))


def doc2vec(train, held, members=5):
    """An ensemble that learns a vector for each class, and compares a comment's inferred vector with both."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    tokenizer, scores = load_tokenizer(serving_bundle().folder / TOKENIZER), np.zeros(len(held))
    known, unknown = ([tokenizer.encode(fold(each.text)).tokens[1:-1] for each in some] for some in (train, held))
    documents = [TaggedDocument(words, [int(each.level > 0)]) for words, each in zip(known, train, strict=True)]
    for seed in range(members):
        model = Doc2Vec(documents, dm=0, vector_size=100, min_count=1, epochs=20, seed=seed, workers=1)
        fine, abusive = model.dv.get_normed_vectors()
        vectors = np.array([model.infer_vector(words) for words in unknown])
        scores += vectors @ (abusive - fine) / np.linalg.norm(vectors, axis=1)
    return scores


def baselines(data):
    forum, held = Corpus(data, "train").labelled("ja_forum"), Corpus(data, "dev").labelled("ja_forum")
    for count in (*LABELS, len(forum)):
        train, figures = Random(0).sample(forum, count), {"labels": count}
        for name, baseline in {"n-grams": ngram_baseline, "doc2vec": doc2vec}.items():
            figures[name] = Measured(name, [], levels(held), baseline(train, held)).figures()["average precision"]
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    data, name, *rest = sys.argv[1:]
    if study := {"parts": parts, "relevance": relevance, "baselines": baselines}.get(name):
        study(Path(data), *rest)
    else:
        variant(Path(data), name, *rest)
