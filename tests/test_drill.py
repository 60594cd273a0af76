"""The drills in short, and that their checker can fail."""

import json
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from mimawari.drill import faults, restore
from mimawari.drill.checker import Checker
from mimawari.drill.evidence import Ended, Evidence, Given, Posted
from mimawari.drill.rig import Rig
from mimawari.local.triton import RUNS_HERE
from tests.newsroom import as_bytes, comment, eventually, mimawari

pytestmark = pytest.mark.skipif(not RUNS_HERE, reason="Triton runs only on Linux")

LOST, DOUBLED, OVERRIDDEN, UNDELETED, SLOW = range(5)


def broken(breaches):
    return [number for number, some in enumerate(breaches.values()) if some]


@pytest.fixture
def rig(tmp_path, new_settings, kafka, postgres, triton):
    return Rig(tmp_path, new_settings(partitions=2, session_timeout=2), kafka, postgres, [triton], size=1)


def test_the_short_fault_drill_passes_and_ignores_the_configured_services(tmp_path):
    kinds = ["kill-worker", "freeze-worker", "kill-triton", "kill-postgres", "swap-model"]
    (tmp_path / "own.toml").write_text('kafka_user = "us"\nmodel = "nowhere"\npolicy = "nowhere"')
    ran = mimawari(
        *("drill", "faults", "--events=3000", "--faults=5", *(f"--only={each}" for each in kinds)),
        MIMAWARI_CONFIG=str(tmp_path / "own.toml"),
        MIMAWARI_DATABASE_URL=f"sqlite:///{tmp_path}/own.db",
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "models: 2, faults: 5" in ran.stdout and "verdicts: 0" not in ran.stdout
    assert not (tmp_path / "own.db").exists()


async def test_the_checker_fails_a_worker_that_commits_before_it_writes(rig):
    rig.program = [str(Path(__file__).with_name("hasty_worker.py")), "worker"]
    outcome = await faults.drill(rig, 1, 600, 1, [faults.Fault("kill", "worker")])
    assert LOST in broken(outcome.breaches)


async def test_the_restore_drill_passes(rig):
    outcome = await restore.drill(rig, 1, 1500)
    assert outcome.passed, outcome.breaches
    assert outcome.counts["verdicts"]


async def test_the_restore_drill_fails_without_recover(rig, monkeypatch):
    async def forgotten(exercise):
        pass

    monkeypatch.setattr(restore, "_recover", forgotten)
    assert broken((await restore.drill(rig, 1, 1500)).breaches) == [LOST, DOUBLED, OVERRIDDEN, UNDELETED]


@pytest.mark.parametrize(
    ("texts", "last_action", "published_at", "expected"),
    [
        ("ab", "hide", 29, []),
        ("ab", "hide", 31, [SLOW]),
        ("a", "hide", 1, [OVERRIDDEN]),
        ("ab", "allow", 1, [OVERRIDDEN]),
    ],
)
def test_the_checker_sees_a_slow_start_and_an_overridden_verdict(texts, last_action, published_at, expected):
    common = {"comment_id": "c1", "revision": 1, "scores": {"toxicity": 1}}
    common["decided_at"] = datetime.fromtimestamp(1, UTC).isoformat()
    history = [("model", "hide"), ("patrol", "hide"), ("model", last_action)]
    bodies = [json.dumps(common | {"seq": n, "source": s, "action": a}) for n, (s, a) in enumerate(history, 1)]
    topics = defaultdict(list, comments=[Posted(0, 0, as_bytes(comment("c1", text, revision=1))) for text in texts])
    topics["decisions"] = [Posted(0, published_at, body.encode()) for body in bodies]
    tables = defaultdict(list, decisions=[(body,) for body in bodies], verdicts=[("c1", 2, "hide")])
    tables["comments"] = [{"comment_id": "c1", "text": texts[-1], "seq": 3, "action": last_action}]
    tables |= {"earlier_texts": [("c1", "a")], "review_items": [("c1", "hidden")]}
    checker = Checker(Evidence(topics, tables, {}), [], [Given("c1", 2, 1, "hide", "a", False)], [Ended("kill", 0)])
    assert broken(checker.breaches()) == expected


async def test_a_frozen_service_does_not_outlive_a_drill_that_is_killed(tmp_path):
    script = f"""
import os, time, pathlib
from mimawari.local.service import Service
service = Service("sleeper", pathlib.Path({str(tmp_path)!r}), ["sh", "-c", "echo $$; exec sleep 100"])
service.grace = 100
service.start()
while not service.log.read_text():
    time.sleep(0.01)
service.freeze()
os._exit(1)
"""
    subprocess.run([sys.executable, "-c", script], check=False)
    pid = int((tmp_path / "sleeper.log").read_text().split()[0])
    await eventually(lambda: not psutil.pid_exists(pid), 20)
