import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimawari.events import text as folding
from mimawari.events.text import fold, origins, unfold

awkward = st.text(
    st.sampled_from("バハﾊﾞかが゛\u3099 　\u200d\n\raAé\u0301㍿ß死👍\ufffd") | st.characters(), max_size=30
)


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("ＩＤＩＯＴ", "idiot"),
        ("ﾊﾞｶ", "バカ"),
        ("ハ゛カ", "バカ"),
        ("ハ\u3099カ", "バカ"),
        ("バ　 カ だ", "バカだ"),
        ("バ\u200b\u3164カ", "バカ"),
        ("i\u0301dìot", "idiot"),
        ("two   words\r\n", "two words\n"),
        ("がんばれ、パパ", "がんばれ、パパ"),
        ("\ufdfa", "\ufdfa"),
    ],
)
def test_folding_evens_out_disguises_and_keeps_dakuten(text, folded):
    assert fold(text) == folded


def test_spans_map_back_to_the_text_as_sent():
    text = "👍㍿ ﾊﾞ\u200d ｶﾞ!"
    start = fold(text).index("バガ")
    ((first, last),) = unfold(text, [(start, start + 2)])
    assert text[first:last] == "ﾊﾞ\u200d ｶﾞ"


@given(awkward)
def test_every_folded_character_has_an_origin_in_order(text):
    spans = origins(text)
    assert len(spans) == len(fold(text))
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert [start for start, _ in spans] == sorted(start for start, _ in spans)


def test_what_folding_skips_folds_to_itself():
    skipped = [chr(code) for code in range(0x10000) if not folding._CHANGING.match(chr(code))]
    assert [each for each in skipped if folding._fold_character(each) != each] == []
