"""The GPU's encoder against the CPU's. Without a GPU its code runs on the CPU, in half precision all the same."""

import numpy as np
import pytest

from mimawari.events.text import fold
from mimawari.scoring.bundle import TOKENIZER
from mimawari.scoring.encoder import NEVER, Encoder, best_encoder, has_gpu
from mimawari.scoring.engine import Engine
from mimawari.scoring.heads import Toxicity
from mimawari.scoring.packed import PackedEncoder
from mimawari.scoring.relevance import Relevance
from mimawari.scoring.windows import PADDING, Windows, load_tokenizer
from tests.newsroom import ABUSE, SAMPLE_TEXTS

TEXTS = [ABUSE, "", "the " * 130, *SAMPLE_TEXTS[::7]]


@pytest.fixture(scope="module")
def packed(bundle):
    return PackedEncoder(bundle, "cuda" if has_gpu() else "cpu")


@pytest.fixture(scope="module")
def ids(bundle):
    return Windows(load_tokenizer(bundle.folder / TOKENIZER), [fold(text) for text in TEXTS]).ids


def test_half_precision_and_int8_give_nearly_the_same_vectors_and_marks(bundle, packed, ids):
    assert (ids != PADDING).sum() > 1024, "too few tokens to be split over two calls"
    (vectors, marks), (int8_vectors, int8_marks) = packed(ids), Encoder(bundle)(ids)
    assert np.linalg.norm(vectors - int8_vectors) < 0.1 * np.linalg.norm(vectors)
    assert np.abs(marks - int8_marks)[ids != PADDING].mean() < 0.2
    assert (marks[ids == PADDING] == NEVER).all()


def test_a_window_does_not_see_those_packed_beside_it(packed, ids):
    alone = np.concatenate([packed(ids[row : row + 1])[0] for row in (0, 1, 5)])
    assert np.abs(packed(ids[:6])[0][[0, 1, 5]] - alone).max() < 0.02


def test_more_windows_than_a_recorded_size_holds_take_the_next(packed, ids):
    vectors, _ = packed(np.repeat(ids[1:2], 60, axis=0))
    assert np.abs(vectors - packed(ids[1:2])[0]).max() < 0.02


def test_the_engine_scores_alike_on_both(bundle, packed):
    stages, leads = (Toxicity(bundle), Relevance(bundle)), [""] * len(TEXTS)
    ours, int8 = (Engine(bundle, bert, *stages)(TEXTS, leads)[0][:, :-1] for bert in (packed, Encoder(bundle)))
    assert np.abs(ours - int8).max() < 0.08


def test_the_device_is_chosen_by_what_the_machine_has(bundle):
    assert isinstance(best_encoder(bundle), PackedEncoder if has_gpu() else Encoder)
