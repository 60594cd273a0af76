"""The training command, on a tiny base and the project's own text in the corpora's formats."""

import gzip
import json
import shutil

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel

from mimawari.events.text import fold
from mimawari.learning import finetune
from mimawari.learning.calibrate import hide_threshold
from mimawari.learning.network import Network
from mimawari.learning.train import train_bundle
from mimawari.places import resource
from mimawari.scoring.base import fetch_base, served_tokenizer
from mimawari.scoring.build import build
from mimawari.scoring.bundle import Bundle, Manifest
from mimawari.scoring.encoder import Encoder
from mimawari.scoring.windows import Windows
from tests.newsroom import SAMPLE, json_lines, mimawari

JAPANESE, ENGLISH = (json_lines((resource("data") / f"written_{each}.jsonl").read_text()) for each in ("ja", "en"))
EVENTS = json_lines(SAMPLE.read_text())
TEXTS = [fold(each["text"]) for each in EVENTS if each["type"] == "comment"]


def tiny_base(folder, kind):
    characters = sorted({character for row in JAPANESE + ENGLISH for character in fold(row["text"])} | {"▁"})
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *characters, "привет"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    tokenizer.add_special_tokens(pieces[:4])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3}
    config = AutoConfig.for_model(kind, vocab_size=len(pieces), initializer_range=0.1, **sizes)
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
        "ja_forum": JAPANESE[::12],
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
    base = tiny_base(tmp_path / "base", kind)
    tokenizer, rows = served_tokenizer(base)
    network = Network(base, 2, rows)
    with torch.no_grad():
        for parameter in (each for each in network.parameters() if each.requires_grad):
            parameter += 0.05 * torch.randn_like(parameter)
    ids = Windows(tokenizer, TEXTS).ids
    manifest = Manifest(base=str(base), base_revision=None, layers=2, thresholds={})
    bundle = Bundle.write(tmp_path / "bundle", manifest, network.export([torch.from_numpy(ids)]))
    served = Encoder(build(bundle, tmp_path / "built"))(ids)
    for ours, trained in zip(served, network(torch.from_numpy(ids)), strict=True):
        assert np.abs(ours - trained.detach().numpy()).max() < 0.15


def test_the_cut_vocabulary_tokenises_japanese_and_english_as_the_whole_one(bundle):
    base = fetch_base(bundle.manifest)
    whole, (cut, rows) = Tokenizer.from_file(str(base / "tokenizer.json")), served_tokenizer(base)
    whole.no_truncation()
    assert len(rows) < whole.get_vocab_size() / 2
    assert [[rows[each] for each in cut.encode(text).ids] for text in TEXTS] == [whole.encode(t).ids for t in TEXTS]


def test_a_bundle_is_trained_measured_and_served_without_its_base(tmp_path, monkeypatch):
    monkeypatch.setenv("MIMAWARI_CACHE", str(tmp_path / "cache"))
    base, data, out = tiny_base(tmp_path / "base", "bert"), corpora(tmp_path / "data"), tmp_path / "out"
    for arguments in (
        ["fit", data, "--out", out, "--base", base, "--layers", 1, "--epochs", 1],
        ["build", "--model", out, "--out", tmp_path / "built"],
    ):
        done = mimawari("model", *arguments)
        assert done.returncode == 0, done.stderr
    shutil.rmtree(base)
    figures = json_lines(mimawari("model", "measure", data, "--model", tmp_path / "built").stdout)
    assert figures[0]["set"] == "ja_forum"
    assert figures[0]["AUC"] > 0.9
    decisions = json_lines(mimawari("moderate", SAMPLE, "--model", tmp_path / "built").stdout)
    assert {each["model"] for each in decisions} == {Bundle.open(out).version}


def test_training_goes_on_from_its_last_finished_epoch(tmp_path, monkeypatch):
    manifest = Manifest(base=str(tiny_base(tmp_path / "base", "bert")), base_revision=None, layers=1, thresholds={})
    data, begun = corpora(tmp_path / "data"), []

    def interrupted_in_epoch_two(steps, description, console):
        begun.append(description)
        if "2 of" in description:
            raise KeyboardInterrupt
        return steps[:3]

    monkeypatch.setattr(finetune, "track", interrupted_in_epoch_two)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_bundle(data, tmp_path / "out", manifest, epochs=2)
    assert begun == ["Epoch 1 of 2", "Epoch 2 of 2", "Epoch 2 of 2"]


def test_the_hide_threshold_keeps_its_precision_on_every_set_or_is_none():
    scores = np.linspace(0, 0.999, 1000)
    easy, hard, hopeless = (2 * (scores > edge) for edge in (0.2, 0.81, 1))
    assert hide_threshold([(scores, easy), (scores, hard)], 0.1) == 0.802
    assert hide_threshold([(scores, easy), (scores, hopeless)], 0.1) is None
