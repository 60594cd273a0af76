import os
import pty
import subprocess
import sys
import threading

import pytest

from mimawari.errors import MimawariError
from mimawari.events.decode import Refusal, decode
from mimawari.files.moderate import moderate
from mimawari.files.reader import EventFile, Row
from mimawari.policy.site import Policies
from mimawari.scoring.in_process import InProcessScorer
from tests.newsroom import ABUSE, FINE, about, article, as_bytes, comment, json_lines, mimawari


@pytest.fixture
def read(tmp_path):
    def read(content, name="comments.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        with EventFile(tmp_path / name, encoding) as file:
            return list(file)

    return read


def summary(rows):
    return [row.line if isinstance(row.event, Refusal) else row.event.text for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        'comment_id,text\n1,"はい, そう"\n2,"a;b ""c"""\n',
        '\ufeffcomment_id,text\r\n1,"はい, そう"\r\n2,"a;b ""c"""\r\n',
        'comment_id,text\r1.0,"はい, そう"\r2,"a;b ""c"""',
        'comment_id,text,"posted\nat",type\n1,"はい, そう",,reply\n2,"a;b ""c""",,',
        'Export: id, text, date\ncomment_id;text\n1;はい, そう\n2;"a;b ""c"""',
        'sep=;\nComment ID;TEXT\n1;はい, そう\n2;"a;b ""c"""\n',
        'text\tcomment-id\nはい, そう\t1\na;b "c"\t 2 \n',
        'Export, January,\n\n,,\n"Comment_Id", "Text",\n\n1, "はい, そう",\n,,\n2,"a;b ""c""",,\n  \n',
        'comment_id,text\n1,"はい, そう"\n\ufeffcomment_id,text\n2,"a;b ""c"""\n',
        'comment_id,text,created_at,type,revision\n1,"はい, そう",01/02/27,Comment,1.0\n2,"a;b ""c""",2027/1/2,,\n',
        '\ufeff\n{"comment_id":1,"text":"はい, そう"}\r\n\r\n{"comment_id":"2","text":"a;b \\"c\\""}',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert [row.event for row in read(content)] == [
        row.event for row in read('comment_id,text\n1,"はい, そう"\n2,"a;b ""c"""')
    ]
    assert summary(read(content)) == ["はい, そう", 'a;b "c"']


def test_in_a_single_column_any_separator_is_text(read):
    assert summary(read('text\nyes, but; no\n"two\nlines"\ntext\n')) == ["yes, but; no", "two\nlines", "text"]


@pytest.mark.parametrize("encoding", ["cp932", "utf-16"])
def test_another_encoding_is_read_when_named_and_suggested_when_not(read, encoding):
    content = "id,text\n1,髙橋さん①\n"
    assert summary(read(content, encoding=encoding)) == ["髙橋さん①"]
    try:
        (message,) = [row.event.detail for row in read(content.encode(encoding))]
    except MimawariError as error:
        message = str(error)
    assert f"--encoding {encoding}" in message


def test_a_file_marked_as_utf8_is_not_read_as_something_else(read):
    with pytest.raises(MimawariError, match="marked as UTF-8"):
        read("\ufeffid,text\n1,死ね".encode(), encoding="cp932")


def test_leading_spaces_stay_so_that_offsets_hold(read):
    assert summary(read("id,text\n1,  a")) == ["  a"]


def test_a_bad_row_costs_only_itself(read):
    content = b'id,text\n1,one\n2,"never closed\n3,three\n4,"four\nlines"\n5,a,b\n6,\xff\n7\n8,eight\n'
    assert summary(read(content)) == ["one", 3, "three", "four\nlines", 7, 8, 9, "eight"]
    assert summary(read(b'oops\n{"text":"a"}\n{"text":"\xff"}\n[1]\n{"text":"b"}', "x.jsonl")) == [1, "a", 3, 4, "b"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("id,body\n1,a\n", "no column is named `text`"),
        ("text,Text\na,b", "two columns"),
        ('[{"text":"a"}]', "JSON Lines"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, named):
    with pytest.raises(MimawariError, match=named):
        read(content)


def test_rows_without_ids_get_distinct_ones(read):
    ids = [row.event.comment_id for content in ("text\na\na\n", "text\nb\n") for row in read(content)]
    assert len(set(ids)) == 3


def write(path, *events):
    path.write_bytes(b"\n".join(map(as_bytes, events)))
    return path


def test_moderate_prints_a_decision_a_comment_row_using_the_articles_so_far(tmp_path):
    file = write(
        tmp_path / "events.jsonl",
        *(comment("early", article_id="a1"), article(), comment("late", article_id="a1"), about("report", "late")),
        *(b"{broken", comment("bad", ABUSE), comment("long", "あ" * 20_001), {"text": "👍"}),
    )
    done = mimawari("moderate", file)
    early, late, bad, long, bare = json_lines(done.stdout)
    assert [each["action"] for each in (early, late, bad, long, bare)] == ["allow", "allow", "hide", "review", "allow"]
    assert (early["scores"]["off_topic"], late["scores"]["off_topic"] < 0.5) == (None, True)
    assert (long["reasons"], bare["site"]) == (["unscored"], "default")
    assert ("line 5: not JSON" in done.stderr, "line 7: `text` has 20,001" in done.stderr) == (True, True)
    assert done.returncode == 1


def test_moderate_applies_the_policy_at_home_to_standard_input(home):
    home.mkdir()
    (home / "policy.toml").write_text('[sites.news]\nversion = 4\nblock_phrases = ["振替"]')
    done = mimawari("moderate", "-", "--site", "news", stdin=f"text\n{FINE}\n")
    (decision,) = json_lines(done.stdout)
    assert (decision["action"], decision["policy"][:2], done.returncode) == ("hide", "4-", 0)


def test_moderate_answers_before_its_input_ends():
    command = [sys.executable, "-m", "mimawari", "moderate", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(as_bytes(comment(text=ABUSE)) + b"\n")
        assert b'"action":"hide"' in process.stdout.readline()
    assert process.returncode == 0


def test_moderate_stops_quietly_when_its_reader_does(tmp_path):
    file = write(tmp_path / "events.jsonl", *(comment(number, "ok") for number in range(3000)))
    command = [sys.executable, "-m", "mimawari", "moderate", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_on_a_terminal_a_comment_stays_text(tmp_path):
    file = write(tmp_path / "events.jsonl", comment(text="[bold]hi[/] \x1b]0;title\x07"))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "mimawari", "moderate", file]
    subprocess.run(command, stdout=terminal, check=True, env=os.environ | {"COLUMNS": "120"})
    shown = os.read(screen, 10_000).decode()
    assert ("action" in shown, "[bold]hi[/]" in shown, "\x1b]" in shown) == (True, True, False)


@pytest.mark.parametrize(
    ("arguments", "environment", "named"),
    [
        (["moderate", "absent.csv"], {}, "Cannot read absent.csv"),
        (["moderate", "-", "--encoding", "sjis9"], {}, "no encoding named"),
        (["moderate", "-"], {"MIMAWARI_BATCH_SIZE": "many"}, "`batch_size`"),
        (["policy", "check", "absent.toml"], {}, "Cannot read absent.toml"),
        (["worker"], {}, "MIMAWARI_KAFKA"),
        (["demo"], {"MIMAWARI_DATABASE_URL": "sqlite:///real.db"}, "starts its own"),
        (["dead-letters", "replay", "abc"], {}, "no dead letter abc"),
        (["dead-letters", "list"], {"MIMAWARI_DATABASE_URL": "mysql://u:hunter2@127.0.0.1/x"}, "must be postgresql"),
        (["migrate"], {"MIMAWARI_DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:70000/x"}, "must be postgresql"),
        (["migrate"], {"MIMAWARI_DATABASE_URL": f"sqlite:///{__file__}/x.db"}, "the database: FileExistsError"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, environment, named):
    done = mimawari(*arguments, stdin="", **environment)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert named in done.stderr
    assert "hunter2" not in done.stderr


async def test_a_steady_trickle_is_decided_before_it_ends(bundle):
    sent, enough = [], threading.Event()

    def trickle():
        while len(sent) < 400 and not enough.wait(0.02):
            sent.append(as_bytes(comment(str(len(sent)))))
            yield Row(len(sent), sent[-1], decode(sent[-1]))

    decided = []
    async for results in moderate(trickle(), InProcessScorer(bundle), Policies()):
        decided += results
        if decided:
            enough.set()
    assert len(decided) == len(sent) < 400
