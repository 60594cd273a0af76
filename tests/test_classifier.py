"""Someone else's classifier, served in place of ours."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from mimawari.errors import MimawariError
from mimawari.learning.importing import import_classifier
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.scoring.build import serving_bundle
from mimawari.scoring.engine import Engine
from mimawari.scoring.in_process import InProcessScorer
from mimawari.scoring.triton_client import TritonScorer
from tests.newsroom import article, as_bytes, comment, json_lines, mimawari

NAME = "unitary/toxic-bert"
TEXTS = ["You are a worthless idiot.", "Thanks for the report on the rain delay.", "I will kill you", ""]


@pytest.fixture(scope="module")
def imported(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("imported")
    done = mimawari("model", "import", NAME, "--out", folder)
    assert done.returncode == 0, done.stderr
    return serving_bundle(folder)


def logits(name, texts):
    inputs = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_token_type_ids=False, return_tensors="pt")
    return AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits.detach()


def test_toxic_bert_gives_its_own_scores_under_our_names(imported):
    events = [article(), *(comment(str(n), text, article_id="a1") for n, text in enumerate(TEXTS[:3]))]
    done = mimawari("moderate", "-", "--model", imported.folder, stdin=b"\n".join(map(as_bytes, events)).decode())
    decisions = json_lines(done.stdout)
    for decision, (toxic, _, obscene, threat, insult, hate) in zip(
        decisions, logits(NAME, TEXTS[:3]).sigmoid().tolist(), strict=True
    ):
        scores = [
            decision["scores"][name] for name in ("toxicity", "profanity", "violence", "insult", "hate", "sexual")
        ]
        assert scores == pytest.approx([toxic, obscene, threat, insult, hate, 0], abs=0.001)
        assert decision["scores"]["off_topic"] is not None
        assert decision["model"] == imported.version
    assert [decisions[0]["action"], decisions[2]["action"]] == ["review", "review"]
    assert "violence" in decisions[2]["reasons"]


@pytest.mark.skipif(not RUNS_HERE, reason="Triton runs only on Linux")
async def test_triton_serves_it_too_and_it_reads_past_its_longest_input(imported, tmp_path):
    texts = [*TEXTS, "the " * 520 + "Fuck you, you stupid idiot. " * 4]
    with Triton(tmp_path, imported) as server:
        server.wait()
        scorer = TritonScorer(server.address, 60, 1)
        served = await scorer.score(texts, [""] * 5)
        await scorer.close()
    assert served == await InProcessScorer(imported).score(texts, [""] * 5)
    assert served[-1].scores.toxicity > 0.5


@pytest.fixture
def three_way(tmp_path):
    torch.manual_seed(0)
    sizes = {"dim": 16, "hidden_dim": 16, "n_heads": 2, "n_layers": 1, "initializer_range": 0.5}
    config = AutoConfig.for_model("distilbert", id2label={0: "ok", 1: "Rude", 2: "nasty"}, **sizes)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path / "theirs")
    AutoTokenizer.from_pretrained(NAME).save_pretrained(tmp_path / "theirs")
    return str(tmp_path / "theirs")


def test_labels_that_exclude_each_other_add_up(three_way, tmp_path, bundle):
    imported = import_classifier(three_way, ["rude=insult", "nasty=hate"], tmp_path / "out")
    chances = logits(three_way, TEXTS).softmax(1).numpy()
    scores = Engine.in_process(imported)(TEXTS, [""] * 4)[0]
    assert scores[:, 0] == pytest.approx(1 - chances[:, 0], abs=0.001)
    assert scores[:, [1, 4]] == pytest.approx(chances[:, 1:], abs=0.001)


@pytest.mark.parametrize(
    ("mapping", "advice"), [([], "Say which"), (["rude"], "LABEL=SCORE"), (["x=hate"], "ok, Rude")]
)
def test_a_missing_or_wrong_mapping_names_the_labels(three_way, tmp_path, mapping, advice):
    with pytest.raises(MimawariError, match=advice):
        import_classifier(three_way, mapping, tmp_path / "out")
    assert not (tmp_path / "out").exists()
