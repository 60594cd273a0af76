import asyncio

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from mimawari.errors import MimawariError, Outage
from mimawari.events.inbound import MAX_TEXT, lead
from mimawari.local.roles import metric
from mimawari.local.service import LOOPBACK, free_port
from mimawari.scoring.build import DEFAULT_BUNDLE, serving_bundle
from mimawari.scoring.bundle import MANIFEST, Bundle
from mimawari.scoring.in_process import InProcessScorer
from mimawari.scoring.scorer import assess
from mimawari.scoring.triton_client import TritonScorer
from mimawari.stream.patience import Patience
from tests.newsroom import ABUSE, FINE, SAMPLE_TEXTS, article

RAIN = lead(article()["title"], article()["body"])
BUDGET = lead("消費税の引き上げを検討", "政府は社会保障の財源として、消費税率の引き上げを検討している。")


@pytest.fixture(scope="module")
def in_process(bundle):
    return InProcessScorer(bundle)


@pytest.fixture
async def connect():
    scorers = []
    yield lambda address, deadline=60: scorers.append(TritonScorer(address, deadline, 4)) or scorers[-1]
    for scorer in scorers:
        await scorer.close()


@pytest.fixture(params=["in process", "triton"])
async def scorer(request, in_process, connect):
    return in_process if request.param == "in process" else connect(request.getfixturevalue("triton").address)


async def test_abuse_is_told_from_civil_comments_in_both_languages(scorer, bundle):
    texts = [ABUSE, "Shut up, you brainless moron.", FINE, "The council should publish the figures first."]
    assessed = await scorer.score(texts, [""] * 4)
    threshold = bundle.manifest.thresholds["toxicity"]
    assert min(each.scores.toxicity for each in assessed[:2]) >= threshold.hide
    assert max(each.scores.toxicity for each in assessed[2:]) < threshold.review
    assert any("moron" in texts[1][start:end] for start, end, _ in assessed[1].spans)
    assert {each.model.version for each in assessed} == {bundle.version}


async def test_off_topic_depends_on_the_article_and_is_null_without_one(scorer):
    own, other, unknown = await scorer.score([FINE] * 3, [RAIN, BUDGET, ""])
    assert own.scores.off_topic < 0.3 < other.scores.off_topic
    assert unknown.scores.off_topic is None


@pytest.mark.parametrize("share", [0, 0.37, 1])
async def test_the_whole_of_the_longest_comment_is_scored(scorer, bundle, share):
    repeats = (MAX_TEXT - 30) // len(FINE)
    before = FINE * int(repeats * share)
    text = before + ABUSE + "。" + FINE * (repeats - int(repeats * share))
    (assessed,) = await scorer.score([text], [RAIN])
    assert assessed.scores.toxicity >= bundle.manifest.thresholds["toxicity"].review
    assert assessed.spans
    assert all(len(before) <= start < end <= len(before) + len(ABUSE) + 1 for start, end, _ in assessed.spans)


async def test_civil_text_around_a_threat_does_not_drown_it_out(scorer, bundle):
    threat = "それと、お前は必ず殺してやる。"
    alone, padded = await scorer.score([threat, FINE * 4 + threat + FINE * 4], ["", ""])
    assert padded.scores.toxicity >= alone.scores.toxicity - 0.05 > bundle.manifest.thresholds["toxicity"].review


async def test_hardly_any_text_is_ordinary_input(scorer, bundle):
    texts = ["", " ", "👍", "\ufffd", "\u200d", "</s><pad>", "Привет", "\n\n"]
    assessed = await scorer.score(texts, [RAIN, "\n"] * 4)
    assert max(each.scores.toxicity for each in assessed) < bundle.manifest.thresholds["toxicity"].review


def test_a_score_does_not_depend_on_its_batch(engine):
    together, *_ = engine(SAMPLE_TEXTS, [RAIN] * len(SAMPLE_TEXTS))
    alone = np.concatenate([engine([text], [RAIN])[0] for text in SAMPLE_TEXTS[:60]])
    assert np.abs(together[:60] - alone).max() < 0.02


async def test_triton_gives_the_engines_results_in_one_round_trip(in_process, triton, connect):
    def requests():
        return metric(
            f"http://{LOOPBACK}:{triton.metrics_port}", "nv_inference_request_success_total", model="moderate"
        )

    leads, before = [RAIN, ""] * (len(SAMPLE_TEXTS) // 2), requests()
    assert await connect(triton.address).score(SAMPLE_TEXTS, leads) == await in_process.score(SAMPLE_TEXTS, leads)
    assert requests() == before + 1


async def test_triton_batches_concurrent_requests_and_answers_each_with_its_own(triton, connect):
    def count(name):
        return metric(f"http://{LOOPBACK}:{triton.metrics_port}", name, model="moderate")

    before, scorers = count("nv_inference_exec_count_total"), [connect(triton.address) for _ in range(8)]
    texts = [ABUSE if number % 3 else FINE * 9 for number in range(64)]
    answers = await asyncio.gather(*(scorers[n % 8].score([text], [""]) for n, text in enumerate(texts)))
    assert [each.scores.toxicity > 0.5 for (each,) in answers] == [text == ABUSE for text in texts]
    assert 0 < count("nv_inference_exec_count_total") - before < 64


async def test_more_rows_than_triton_takes_at_once_are_all_scored(triton, connect):
    assessed = await connect(triton.address).score(["ok"] * 700 + [ABUSE], [RAIN] * 701)
    assert [each.scores.toxicity > 0.5 for each in assessed] == [False] * 700 + [True]


async def test_an_overloaded_triton_gets_smaller_requests_until_work_goes_on(flawed_triton, connect):
    scorer, texts = connect(flawed_triton.address, deadline=2.5), ["slow"] * 4
    with pytest.raises(Outage, match="Deadline"):
        await scorer.score(texts, [""] * 4)
    assert len(await Patience()("score", lambda: scorer.score(texts, [""] * 4))) == 4


async def test_only_a_comment_that_fails_alone_is_poison(flawed_triton, connect):
    scorer, texts = connect(flawed_triton.address), [FINE, "it raises secret", FINE, FINE, "not a number", ABUSE]
    mine, *others = await asyncio.gather(
        assess(scorer, texts, [""] * 6), *(scorer.score([FINE], [""]) for _ in range(9))
    )
    assert [each is None for each in mine] == [False, True, False, False, True, False]
    assert all(others)
    assert "secret" not in flawed_triton.log.read_text()


async def test_a_broken_absent_or_late_engine_is_an_outage(flawed_triton, triton, connect):
    flawed_triton.broken.touch()
    for scorer in (connect(flawed_triton.address), connect(f"{LOOPBACK}:{free_port()}"), connect(triton.address, 1e-4)):
        with pytest.raises(Outage):
            await assess(scorer, [FINE], [""])


def test_the_default_bundle_is_small_and_never_hides_for_topic_or_swearing(bundle):
    assert sum(file.stat().st_size for file in DEFAULT_BUNDLE.iterdir()) < 10_000_000
    assert bundle.manifest.thresholds["off_topic"].hide is bundle.manifest.thresholds["profanity"].hide is None


def test_a_folder_that_is_no_bundle_is_named(tmp_path):
    with pytest.raises(MimawariError, match="not a model bundle"):
        serving_bundle(tmp_path)


def test_a_bundle_of_another_format_is_refused(tmp_path, bundle):
    other = Bundle.write(tmp_path, bundle.manifest, {})
    (other.folder / MANIFEST).write_bytes(msgspec.json.encode(replace(bundle.manifest, format=99)))
    with pytest.raises(MimawariError, match="format 99"):
        serving_bundle(tmp_path)
