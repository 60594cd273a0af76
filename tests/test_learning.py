"""Training sets, training on, the gate, and pseudo-labels."""

import json
import os
from dataclasses import replace
from random import Random

import pytest

from mimawari.drill import slang
from mimawari.evaluation.examples import Example, Taught
from mimawari.learning import comparison, gate, onward, reading, taught
from mimawari.loop import sets
from mimawari.patrol import verdicts
from mimawari.scoring.build import built_like
from mimawari.scoring.bundle import Bundle
from tests.desk import staff
from tests.newsroom import ABUSE, FINE, about, comment, json_lines, mimawari

CIVIL = [each.text for thread in slang.threads("dev") for each in thread if not each.level]


def insults(count, frames=slang.SEEN, origin="patrol", seed=0):
    texts = slang.insults(count, frames, CIVIL[100:], Random(seed))
    return [Taught(Example(text, 2, frozenset(["insult"])), origin) for text in texts]


def fine(count):
    return [Taught(Example(text, 0), "patrol") for text in CIVIL[:count]]


def write(path, labels):
    rows = ({"text": e.example.text, "level": e.example.level, "origin": e.origin} for e in labels)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_a_file_teaches_a_new_word_without_pytorch_and_a_second_keeps_it(tmp_path, bundle):
    (tmp_path / "torch.py").write_text("raise ImportError")
    rows = write(tmp_path / "labels.jsonl", insults(25) + fine(40))
    first = mimawari("train", rows, "--out", tmp_path / "first", PYTHONPATH=f"{tmp_path}:{os.getenv('PYTHONPATH', '')}")
    assert first.returncode == 0, first.stderr
    assert sorted(each.name for each in (tmp_path / "first").iterdir()) == ["manifest.json", "weights.npz"]
    child = built_like(Bundle.open(tmp_path / "first"), bundle, tmp_path / "first")
    assert (child.manifest.lineage.parent, child.manifest.lineage.origins) == (bundle.version, {"file": 65})

    (tmp_path / "more.csv").write_text(
        "Text;Level\n" + "".join(f"{text.replace(';', '')};0\n" for text in CIVIL[40:80])
    )
    assert (
        mimawari("train", tmp_path / "more.csv", "--model", child.folder, "--out", tmp_path / "second").returncode == 0
    )
    assert Bundle.open(tmp_path / "second").is_built
    unseen = [each.example.text for each in insults(30, slang.UNSEEN, seed=1)]
    texts = [*unseen, *(frame.format("学生") for frame in slang.SEEN), FINE, ABUSE]
    stdin = "\n".join(json.dumps({"text": text}) for text in texts)
    decided = json_lines(mimawari("moderate", "-", "--model", tmp_path / "second", stdin=stdin).stdout)
    caught = [(text, each) for text, each in zip(unseen, decided, strict=False) if each["action"] != "allow"]
    assert len(caught) >= 24
    assert [each["action"] for each in decided[30:]] == ["allow"] * (len(slang.SEEN) + 1) + ["hide"]
    assert all(any(slang.WORD[:2] in text[e["start"] : e["end"]] for e in each["evidence"]) for text, each in caught)


def test_an_interrupted_run_reads_only_what_it_had_not(tmp_path, bundle, monkeypatch):
    labels, read, real = insults(10) + fine(30), [], reading.first_windows
    whole = onward.train_on(bundle, labels, tmp_path / "whole")
    anchors = reading.Reader(bundle, False).anchors()

    def failing(tokenizer, texts):
        read.append(texts)
        if len(read) == 3:
            raise KeyboardInterrupt
        return real(tokenizer, texts)

    monkeypatch.setattr(reading.Reader, "anchors", lambda _: anchors)
    monkeypatch.setattr(reading, "_AT_ONCE", 16)
    monkeypatch.setattr(reading, "first_windows", failing)
    with pytest.raises(KeyboardInterrupt):
        onward.train_on(bundle, labels, tmp_path / "cut")
    assert onward.train_on(bundle, labels, tmp_path / "cut").files() == whole.files()
    assert read[3] == read[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{rows}"], "--out"),
        (["--out", "{folder}/x"], "either a labelled file"),
        (["{rows}", "--model", "{folder}/own", "--out", "{folder}/own"], "would be lost"),
        (["{rows}", "--out", "{folder}"], "no bundle's"),
        (["{held}", "--out", "{folder}/x"], "not trained on"),
        (["--site", "nowhere"], "no site named"),
    ],
)
def test_a_mistake_is_named_before_any_training(tmp_path, arguments, message):
    (tmp_path / "tokenizer.json").write_text("someone else's")
    (tmp_path / "held.jsonl").write_text('{"text": "a", "level": 0, "split": "test"}')
    names = {"rows": write(tmp_path / "rows.jsonl", fine(3)), "held": tmp_path / "held.jsonl", "folder": tmp_path}
    done = mimawari("train", *(each.format(**names) for each in arguments))
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_pseudo_labels_are_kept_only_where_they_help_on_own_labels(bundle):
    random = Random(0)
    known = [Taught(Example(f"{ABUSE}{n}", 2, None), "patrol") for n in range(20)]
    own = random.sample(fine(40) + known, 60) + insults(8, slang.UNSEEN)  # The new word comes last, and is held out.
    wrong = [
        replace(each, example=Example(f"{text}ね", 2, None))
        for each, text in zip(insults(40, origin="translation:t"), CIVIL, strict=False)
    ]
    kept, trials = comparison.helpful(bundle, own, insults(25, origin="llm:m") + wrong, shows_progress=False)
    assert {each.labels: each.helps for each in trials} == {
        "none": False,
        "own": False,
        "own + llm:m": True,
        "own + translation:t": False,
    }
    assert {each.origin for each in kept} == {"llm:m"}


def test_the_gate_refuses_a_bundle_that_only_flags_more(bundle, tmp_path):
    arrays = bundle.weights("")
    for name in ("wording.bias", "toxicity.bias"):
        arrays[name] += 4
    eager = built_like(Bundle.write(tmp_path, bundle.manifest, arrays), bundle, tmp_path)
    findings = gate.judge(bundle, eager, insults(40) + fine(6))
    assert findings.gain.low > 0
    assert {each.name for each in findings.checks if not each.passed} >= {"false_alarms", "cases"}


def test_the_last_articles_of_each_stretch_are_held_out_whole():
    labels = [Taught(Example(f"{n}", 2 * (n % 2)), "patrol", f"a{n // 4}") for n in range(80)]
    labels.append(Taught(Example("late, under an old article", 0), "patrol", "a0"))
    training, held_out = taught.split(labels)
    assert {each.article for each in held_out} >= {"a19", "a18", "a17", "a9", "a8", "a7"}
    assert {each.article for each in training} >= {f"a{n}" for n in (*range(1, 7), *range(10, 17))}
    assert {each.article for each in training}.isdisjoint(each.article for each in held_out)


def test_one_large_article_is_divided_by_time_and_what_was_trained_on_stays_so():
    labels = [Taught(Example(f"{n}", 2 * (n % 2)), "patrol", "a1", verdict=n) for n in range(60)]
    training, held_out = taught.split(labels[:40])
    assert [each.verdict for each in held_out] == list(range(28, 40))
    later = taught.split(labels, {each.verdict for each in training})[1]
    assert {each.verdict for each in later} >= set(range(48, 60))
    assert set(later).isdisjoint(training)


async def test_a_training_set_weighs_verdicts_and_loses_the_undone_and_the_erased(desk):
    texts = {"plain": "rude a", "copy": "rude  Ａ!", "undone": "rude b", "erased": "rude c", "spam": "rude d"}
    texts |= {f"bulk{n}": f"rude e{n}" for n in range(4)}
    await desk.go_live()
    await desk.send(*(comment(name, text) for name, text in texts.items()))
    await desk.send(comment("audited", "fine f"), policy="[sites.news]\nversion = 1\naudit_rate = 1")
    lead = staff("lead", "lead")
    for name, action in (("plain", "allow"), ("copy", "hide"), ("erased", "hide"), ("audited", "hide")):
        await desk.rule(lead, action, name)
    await verdicts.undo(desk.database, lead, "news", (await desk.rule(lead, "hide", "undone")).id)
    await desk.rule(lead, "hide", "spam", reasons=["spam"])
    await desk.rule(lead, "allow", *(f"bulk{n}" for n in range(4)), method="bulk")

    def rows(its):
        return {each.example.text: (each.example.level, each.weight) for side in its for each in side}

    first = await sets.gather(desk.database, "news")
    left = {"rude  Ａ!": (2, 1), "fine f": (2, 3)} | {f"rude e{n}": (0, 0.25) for n in range(4)}
    assert rows(first) == left | {"rude c": (2, 1)}
    await sets.save(desk.database, "news", first)
    await desk.send(about("delete", "erased"))
    assert rows(await sets.load(desk.database, "news", first.version)) == left
    assert (await sets.gather(desk.database, "news")).version != first.version
    assert "rude c" not in repr(await desk.everything())
