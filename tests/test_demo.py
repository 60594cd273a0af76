import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import islice

import psutil
import pytest

from tests.console import Client
from tests.newsroom import SAMPLE, json_lines, mimawari


def test_the_stream_gives_the_file_commands_decisions_on_every_run(tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_text(SAMPLE.read_text() + '{"text":"no id"}\nnot json\n{"text":"%s"}\n' % ("x" * 1_100_000))
    first, second, direct = (mimawari(*command, file) for command in (["demo", "--once"],) * 2 + (["moderate"],))
    assert (first.returncode, direct.returncode) == (1, 1), first.stderr
    assert second.stdout == first.stdout, "a replay changes nothing"
    assert ("earlier decisions stand" in first.stderr, "earlier decisions stand" in second.stderr) == (False, True)
    with closing(sqlite3.connect(tmp_path / "home/mimawari.db")) as database:
        assert database.execute("SELECT * FROM relays").fetchall() == [], "a later server waits for no Kafka"
    streamed, expected = json_lines(first.stdout), json_lines(direct.stdout)
    assert {each["action"] for each in streamed} == {"allow", "review", "hide"}
    assert len(streamed) == 202
    for ours, theirs in zip(streamed, expected, strict=True):
        assert ours["scores"] == (theirs["scores"] and pytest.approx(theirs["scores"], abs=0.02))
        assert [ours[name] for name in ("comment_id", "seq", "action")] == [
            theirs[name] for name in ("comment_id", "seq", "action")
        ]


def test_ctrl_c_during_start_up_leaves_no_process():
    with subprocess.Popen([sys.executable, "-m", "mimawari", "demo"], stderr=subprocess.PIPE) as demo:
        assert any(b"Starting Kafka" in line for line in demo.stderr)
        tethers = psutil.Process(demo.pid).children()
        demo.send_signal(signal.SIGINT)
        assert b"Traceback" not in demo.communicate()[1]
    groups = {each.pid for each in tethers}
    assert groups
    assert [
        each for each in psutil.process_iter() if each.status() != "zombie" and os.getpgid(each.pid) in groups
    ] == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_demo(ending):
    with subprocess.Popen([sys.executable, "-m", "mimawari", "demo"], stdout=subprocess.PIPE) as demo:
        assert b'"action"' in demo.stdout.readline()
        family = psutil.Process(demo.pid).children(recursive=True)
        assert any("kafka.Kafka" in each.cmdline() for each in family)
        listening = [c.laddr.ip for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
        demo.send_signal(ending)
        demo.communicate()
    _, left = psutil.wait_procs(family, timeout=3 if ending == signal.SIGINT else 30)
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
    assert demo.returncode == (0 if ending == signal.SIGINT else -ending)


async def test_the_demo_opens_onto_a_busy_console_with_a_generated_sign_in():
    command = [sys.executable, "-m", "mimawari", "demo"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
        try:
            told = dict(islice((line.split() for line in demo.stderr if re.match(r"  [A-Z]\w+:", line)), 4))
            client = Client(told["Console:"])
            assert (await client.sign_in(told["Name:"], told["Password:"])).status_code == 303
            for queue in ("review", "hidden", "reported", "appeal", "audit"):
                await client.open_desk(queue=queue)
                assert len(client.cards) == 2, queue
        finally:
            demo.terminate()
