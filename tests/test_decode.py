import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimawari.events.decode import Refusal, decode
from mimawari.events.inbound import MAX_EVENT_BYTES, MAX_TEXT, Appeal, Article, Comment, Delete, Report
from tests.newsroom import about, article, as_bytes, comment


def read(event):
    return decode(as_bytes(event))


def test_the_five_types_are_read_and_unknown_fields_ignored():
    events = [article(), comment(), about("delete"), about("report", reporter_id=7), about("appeal", note="x")]
    assert [type(read(each | {"extra": [1]})) for each in events] == [Article, Comment, Delete, Report, Appeal]


def test_a_field_of_another_type_is_unknown_too():
    assert read(about("delete", 1, text="x" * 30_000, author_id="\x00")) == Delete(site="news", comment_id="1")


def test_a_raw_line_break_does_not_get_a_comment_past_moderation():
    assert read(as_bytes(comment(text="a\nb")).replace(b"\\n", b"\n")).text == "a\nb"


def test_numeric_ids_equal_their_strings_and_nulls_their_defaults():
    loose = comment(1, article_id=2.0, parent_id=None, author_id="", revision=None, created_at=None)
    assert read(loose) == read(comment("1", article_id="2", revision=1))


@pytest.mark.parametrize(
    "spelling",
    [
        *("2027-01-02T09:00:00Z", "2027-01-02T18:00:00+09:00", "2027-01-02T18:00+0900", "2027-01-02 09:00:00"),
        *("20270102T090000Z", 1798880400, 1798880400.0, "1798880400", 1798880400000, 1798880400000000),
    ],
)
def test_times_are_iso_8601_or_epoch(spelling):
    assert read(comment(created_at=spelling)).created_at == datetime(2027, 1, 2, 9, tzinfo=UTC)


@pytest.mark.parametrize("text", ["a\x00b", "a\ud800b", "a\udfffb"])
def test_unstorable_characters_are_replaced_one_for_one(text):
    assert read(comment(text=text)).text == "a\ufffdb"
    assert read(article(body=text)).body == "a\ufffdb"


@pytest.mark.parametrize("text", ["", "👍", "あ" * MAX_TEXT, "\\u0000"])
def test_ordinary_text_is_kept(text):
    assert read(comment(text=text)).text == text


@pytest.mark.parametrize(
    ("event", "cause", "named"),
    [
        (comment(text="秘" * (MAX_TEXT + 1)), "too_large", "20,000"),
        (comment(text="秘", padding="x" * MAX_EVENT_BYTES), "too_large", "1,000,000"),
        (comment(text=["秘"]), "malformed", "text"),
        (comment(text="秘", created_at="秘"), "malformed", "created_at"),
        (comment(text="秘", author_id="秘\x00"), "malformed", "author_id"),
        (as_bytes(comment(text="?")).replace(b"?", b"\xff"), "malformed", "UTF-8"),
    ],
)
def test_a_refused_comment_is_identified_and_not_quoted(event, cause, named):
    event = event.replace(b"{", b'{"revision":3,') if isinstance(event, bytes) else event | {"revision": 3}
    refusal = read(event)
    assert (refusal.cause, refusal.comment.key, refusal.comment.revision) == (cause, ("news", "c1"), 3)
    assert named in refusal.detail
    assert "秘" not in refusal.detail


@pytest.mark.parametrize(
    "event",
    [
        *(b"", b"null", b"[1]", b"{", b"\xff\xfe", b"[" * 100_000, b'{"a":' + b"9" * 5000 + b"}"),
        *(comment(True), comment("x" * 201), comment(type="秘"), comment(type=[]), comment(site=None)),
        about("report", reason=5),
    ],
    ids=lambda event: repr(event)[:40],
)
def test_anything_else_is_refused_without_a_comment(event):
    refusal = read(event)
    assert (refusal.cause, refusal.comment) == ("malformed", None)
    assert "秘" not in refusal.detail


values = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.lists(st.none(), max_size=1)


@given(st.dictionaries(st.sampled_from([*Comment.__struct_fields__, "type"]), values, max_size=3))
def test_no_field_value_crashes_decoding(changes):
    assert isinstance(decode(json.dumps(comment() | changes).encode()), Comment | Refusal)
