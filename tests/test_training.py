"""The training command, on a tiny base and the project's own text in the corpora's formats."""

import gzip
import json
import shutil
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, pre_tokenizers, processors
from tokenizers.models import Unigram
from transformers import AutoConfig, AutoModel

from mimawari.errors import MimawariError
from mimawari.evaluation.corpus import Corpus
from mimawari.evaluation.examples import Example
from mimawari.events.text import fold
from mimawari.learning import descent
from mimawari.learning.archive import read_stages
from mimawari.learning.calibrate import hide_threshold
from mimawari.learning.mixture import Mixture
from mimawari.learning.pieces import folded, pieces, strength
from mimawari.learning.pretrain import models, pretrain
from mimawari.learning.recipe import Recipe
from mimawari.learning.train import train_bundle
from mimawari.scoring.base import fetch_base, served_tokenizer
from mimawari.scoring.build import build
from mimawari.scoring.bundle import FORMAT, Bundle, Manifest
from mimawari.scoring.encoder import Encoder
from mimawari.scoring.packed import PackedEncoder
from mimawari.scoring.relevance import Relevance
from mimawari.scoring.windows import Windows
from tests.newsroom import FINE, SAMPLE, SAMPLE_TEXTS, about, article, as_bytes, comment, json_lines, mimawari

JAPANESE, ENGLISH = (Corpus.own("train").rows(f"written_{each}")[::3] for each in ("ja", "en"))
EVENTS = json_lines(SAMPLE.read_text())
TEXTS = [fold(text) for text in SAMPLE_TEXTS]
SMALL = Recipe(epochs=2, without=frozenset(["written"]))


def manifest_of(base, layers=1):
    return Manifest(format=FORMAT, base=str(base), base_revision=None, layers=layers, thresholds={})


def tiny_base(folder, kind):
    characters = sorted({character for row in JAPANESE + ENGLISH for character in fold(row["text"])} | {"▁"})
    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", *characters, "привет"]
    tokenizer = Tokenizer(Unigram([(piece, -1.0) for piece in vocabulary], unk_id=3))
    tokenizer.add_special_tokens(vocabulary[:4])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3}
    config = AutoConfig.for_model(kind, vocab_size=len(vocabulary), initializer_range=0.1, **sizes)
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def corpora(folder):
    fine = [row for row in JAPANESE if row["level"] == 0]
    threads = [
        each
        | {"lang": "ja", "comments": [c | {"on_topic": n % 7 > 0, "parent": None} for n, c in enumerate(fine[at::60])]}
        for at, each in enumerate(EVENTS[:5])
    ]
    labelled = [
        row | {"toxic": row["level"] == 2, "label": ["neither", "offensive", "hate"][row["level"]]} for row in ENGLISH
    ]
    files = {
        "ja_forum": JAPANESE[::7],
        "news_threads": threads,
        "ja_wikinews": [{"title": each["title"], "body": each["body"]} for each in EVENTS[:3]],
        "en_toxic_spans": [row for row in ENGLISH if row["level"] == 2][::4],
        **dict.fromkeys(["en_wiki_talk", "en_davidson", "en_hatexplain", "en_surge", "ja_inspection"], labelled[::10]),
        "ja_civil_chat": fine[:20],
    }
    folder.mkdir()
    for name, rows in files.items():
        lines = (json.dumps(row | {"split": split}) for row in rows for split in ("train", "dev", "test"))
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return folder


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_the_quantised_graph_computes_what_was_trained(tmp_path, kind):
    manifest = manifest_of(tiny_base(tmp_path / "base", kind), 2)
    network, towers, tokenizer = models(manifest, None)
    with torch.no_grad():
        for parameter in descent.trained(network).values():
            parameter += 0.05 * torch.randn_like(parameter)
    ids = Windows(tokenizer, TEXTS).ids
    built = build(Bundle.write(tmp_path / "bundle", manifest, network.export([ids]) | towers.export()), tmp_path / "b")
    for encoder in (Encoder(built), PackedEncoder(built, "cpu")):
        for served, trained in zip(encoder(ids), network(ids), strict=True):
            assert np.abs(served - trained.detach().cpu().numpy()).max() < 0.15


def test_the_cut_vocabulary_tokenises_japanese_and_english_as_the_whole_one(bundle):
    base = fetch_base(bundle.manifest)
    whole, (cut, rows) = Tokenizer.from_file(str(base / "tokenizer.json")), served_tokenizer(base)
    whole.no_truncation()
    assert len(rows) < whole.get_vocab_size() / 2
    assert [[rows[each] for each in cut.encode(text).ids] for text in TEXTS] == [whole.encode(t).ids for t in TEXTS]


def test_a_bundle_is_pretrained_taught_trained_measured_and_served_without_its_base(tmp_path, monkeypatch, bundle):
    monkeypatch.setenv("MIMAWARI_CACHE", str(tmp_path / "cache"))
    base, data, out = tiny_base(tmp_path / "base", "bert"), corpora(tmp_path / "data"), tmp_path / "out"
    start, lessons, small = tmp_path / "start", tmp_path / "lessons", ["--base", base, "--layers", 1, "--epochs", 1]
    for arguments in (
        ["pretrain", SAMPLE, "--out", start, *small],
        ["fit", data, "--out", out, "--start", start, "--without", "written", *small],
        ["build", "--model", out, "--out", tmp_path / "built"],
        ["teach", data, "--teacher", tmp_path / "built", "--language", "en", "--variations", 500, "--out", lessons],
    ):
        done = mimawari("model", *arguments)
        assert done.returncode == 0, done.stderr
    shutil.rmtree(base)
    figures = json_lines(mimawari("evaluate", data, "--model", tmp_path / "built", "--report", out / "r.html").stdout)
    assert figures[0]["set"] == "ja_forum"
    assert figures[0]["AUC"] > 0.9
    decisions = json_lines(mimawari("moderate", SAMPLE, "--model", tmp_path / "built").stdout)
    assert {each["model"] for each in decisions} == {Bundle.open(out).version}
    plain, taught = (Mixture(Corpus(data, "train"), Recipe(lessons=each)) for each in ((), (lessons,)))
    assert len(taught.epoch(Random(0))) > len(plain.epoch(Random(0))) + 300
    assert list(map(strength, taught.everything("en"))) != list(map(strength, plain.everything("en")))


def test_training_goes_on_from_its_last_finished_epoch(tmp_path, monkeypatch):
    manifest, data, begun = manifest_of(tiny_base(tmp_path / "base", "bert")), corpora(tmp_path / "data"), []

    def interrupted_in_epoch_two(steps, description, console):
        begun.append(description)
        if "2 of" in description:
            raise KeyboardInterrupt
        return steps[:3]

    monkeypatch.setattr(descent, "track", interrupted_in_epoch_two)
    for recipe in (SMALL, SMALL, replace(SMALL, seed=1)):
        with pytest.raises(KeyboardInterrupt):
            train_bundle(data, tmp_path / "out", manifest, recipe)
    assert [each[6] for each in begun] == ["1", "2", "2", "1", "2"]


def test_pretraining_matches_comments_to_their_articles_and_fits_only_its_own_base(tmp_path):
    manifest, stages = manifest_of(tiny_base(tmp_path / "base", "bert")), read_stages(SAMPLE, "utf-8")
    pretrain(manifest, stages[:1], 2, tmp_path / "start")
    matched, adapters = [], []
    for start in (None, tmp_path / "start"):
        network, towers, tokenizer = models(manifest, start)
        weights = network.export([Windows(tokenizer, TEXTS[:4]).ids]) | towers.export()
        relevance = Relevance(
            build(Bundle.write(tmp_path / f"{bool(start)}", manifest, weights), tmp_path / f"{bool(start)}")
        )
        articles = np.array([relevance.article(thread.lead).vector for thread in stages[0]])
        nearest = [[(articles @ relevance.article(r.text).vector).argmax() for r in t.remarks] for t in stages[0]]
        matched.append(np.mean([found == own for own, some in enumerate(nearest) for found in some]))
        adapters.append(np.abs(weights["encoder.encoder.layer.0.output.dense.up"]).max())
    assert matched[1] > matched[0] + 0.05
    assert adapters[0] == 0 < adapters[1]
    with pytest.raises(MimawariError, match="--layers 1"):
        models(manifest_of(manifest.base, 2), tmp_path / "start")


def test_an_archive_gives_article_pairs_and_then_reply_pairs_without_deleted_or_replaced_text(tmp_path):
    events = [
        *(comment("1", "edited", article_id="a1", revision=2), comment("1", "first", article_id="a1")),
        *(comment("2", "two", article_id="a2"), comment("3", "gone", article_id="a2"), about("delete", "3")),
        *(comment("4", "to one", parent_id="1"), comment("5", "to two", parent_id="2"), b"{broken"),
        *(article("a1", "One", ""), article("a2", "Two", "")),
    ]
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(map(as_bytes, events)))
    (tmp_path / "pairs.csv").write_text("Context;Text\nq1;a\nq1;b\n\nq2;c\n")
    stages = [stage for name in ("pairs.csv", "events.jsonl") for stage in read_stages(tmp_path / name, "utf-8")]
    assert [{thread.lead: [r.text for r in thread.remarks] for thread in stage} for stage in stages] == [
        {"q1": ["a", "b"], "q2": ["c"]},
        {"One": ["edited"], "Two": ["two"]},
        {"edited": ["to one"], "two": ["to two"]},
    ]
    (tmp_path / "pairs.csv").write_text("text\na\n")
    with pytest.raises(MimawariError, match="too few pairs"):
        read_stages(tmp_path / "pairs.csv", "utf-8")


def test_only_the_passage_that_holds_the_abuse_is_labelled_abusive():
    text = "ｶﾞｯｶﾘ㍿。" + FINE * 3 + "お前はﾊﾞｶだ。" + FINE * 3
    example = Example(text, 2, frozenset(["insult"]), ((text.index("ﾊﾞｶ"), text.index("ﾊﾞｶ") + 3),))
    abusive = max((each for each in pieces(folded(example)) if each.level), key=lambda each: len(each.text))
    assert [abusive.text[start:end] for start, end in abusive.spans] == ["バカ"]
    assert len(abusive.text) < 100
    assert folded(Example("…死ね ﾊﾞｶ", 2, None, ((1, 3),))).spans == ((3, 5),)


def test_the_hide_threshold_keeps_its_precision_on_every_set_or_is_none():
    scores = np.linspace(0, 0.999, 1000)
    easy, hard, hopeless = (2 * (scores > edge) for edge in (0.2, 0.81, 1))
    assert hide_threshold([(scores, easy), (scores, hard)], 0.1) == 0.802
    assert hide_threshold([(scores, easy), (scores, hopeless)], 0.1) is None
