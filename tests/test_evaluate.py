import json

import numpy as np
import pytest

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Remark, Thread
from mimawari.evaluation.figures import Measured, character_f1
from mimawari.evaluation.held_out import off_topic_ways, relevance_pairs
from mimawari.evaluation.labelled import read_labelled
from mimawari.evaluation.report import render
from mimawari.events.scores import Threshold
from mimawari.files import export
from tests.newsroom import ABUSE, FINE, json_lines, mimawari


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "labels").write_text(content)
        return [(each.text, each.level) for each in read_labelled(tmp_path / "labels", "utf-8")]

    return read


@pytest.mark.parametrize(
    "content",
    [
        "text,level\na,0\nb,2\n",
        "\ufeffLabels, January\r\n\r\nLevel;Text\r\n0.0;a\r\n;\r\n ２ ;b\r\n",
        "TEXT\ttoxic\na\tFALSE\nb\tTrue\n",
        "id,text,label\n7,a,0\n8,b,1\n",
        '{"type":"article","title":"t"}\n{"text":"a","toxic":false}\n\n{"text":"b","level":2}',
    ],
)
def test_a_labelled_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == [("a", 0), ("b", 2)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text\na\n", "line 2: no label"),
        ("text,level\na,0\nb,\n", "line 3: no label"),
        ("text,label\na,0\nb,2\n", "line 3: .*name the column `level`"),
        ("text,level\na,high\n", "`level` must be one of 0, 1, 2"),
        ("text,level\n", "no labelled comment"),
        ('{"text":7,"level":0}', "`text` must be text"),
        (json.dumps({"text": "a" * 20_001, "level": 0}), "at most 20,000"),
    ],
)
def test_a_bad_label_stops_the_run_and_is_named(read, content, cause):
    with pytest.raises(MimawariError, match=cause):
        read(content)


def test_figures_leave_borderline_comments_out():
    levels, scores = np.array([2, 1, 0, 2, 2, 0]), np.array([0.99, 0.98, 0.95, 0.6, 0.2, 0.1])
    assert Measured("set", "abcdef", levels, scores, Threshold(0.5, 0.9)).figures() == {
        "set": "set",
        "rows": 6,
        "AUC": round(4 / 6, 4),
        "average precision": round((1 + 2 / 3 + 3 / 4) / 3, 4),
        "recall at precision 0.9": 0.3333,
        "caught": 0.6667,
        "fine flagged": 0.5,
        "abuse hidden": 0.3333,
        "fine hidden": 0.5,
        "hide precision": 0.5,
    }


def test_character_f1_follows_semeval():
    assert [character_f1([(0, 4)], [(2, 4)]), character_f1([], []), character_f1([(0, 1)], [])] == [2 / 3, 1, 0]


def test_a_moved_comment_is_compared_with_itself_under_its_own_article():
    remarks = [Remark("x" * 30), Remark("short"), Remark("r" * 30, is_reply=True), Remark("s" * 30, False)]
    pairs = relevance_pairs([Thread("own", remarks, "ja"), Thread("other", [], "ja"), Thread("english", [], "en")])
    (_, labelled, _), (_, moved, off_topic) = off_topic_ways(pairs)
    assert labelled.sum() == 4
    assert [pair[:2] for pair, kept in zip(pairs, moved, strict=True) if kept] == [
        ("x" * 30, "own"),
        ("x" * 30, "other"),
    ]
    assert off_topic.tolist() == [False, True]


@pytest.mark.parametrize("levels", [[0, 0], [2, 2], [1, 1]])
def test_a_file_of_one_kind_still_gets_a_report(bundle, levels):
    measured = Measured("one kind", "ab", np.array(levels), np.array([0.1, 0.99]), Threshold(0.5, 0.9))
    assert "AUC" not in measured.figures()
    assert "one kind" in render(bundle, "file", [measured])


def test_a_sites_file_gets_figures_and_a_report_in_which_comments_stay_text(tmp_path):
    file, report = tmp_path / "labels.csv", tmp_path / "report.html"
    file.write_text(f"text,level\n{ABUSE},2\n{FINE},0\n<script>alert(1)</script>{FINE},2\n{ABUSE}<b>,0\n")
    done = mimawari("evaluate", file, "--report", report)
    (figures,), page = json_lines(done.stdout), report.read_text()
    assert (figures["rows"], figures["caught"], figures["fine flagged"]) == (4, 0.5, 0.5)
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page
    assert page.count("<svg") == 2
    assert "Name an .html file" in mimawari("evaluate", file, "--report", file).stderr


def test_an_export_is_read_as_its_comments_were_written(tmp_path):
    texts = ["@u1 同感です", "-_-", "'quoted'"]
    (file := tmp_path / "export.csv").write_text(export.lines([("text", "level"), *((each, 0) for each in texts)]))
    assert [each.text for each in read_labelled(file, "utf-8")] == texts
