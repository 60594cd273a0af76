import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from uv import find_uv_bin

from mimawari.local.service import run
from tests.newsroom import ABUSE, FINE, json_lines

ROOT = Path(__file__).parents[1]
CARRIED = {
    "workers/mimawari": "mimawari",
    **{name: f"mimawari/_resources/{name}" for name in ("data", "migrations", "triton_models")},
}


def test_the_wheel_carries_everything_and_runs_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    uv, env = [find_uv_bin(), "--no-config"], tmp_path / "env"
    run("build the wheel", [*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT])
    (wheel,) = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == {
            f"{inside}/{file.relative_to(ROOT / folder)}"
            for folder, inside in CARRIED.items()
            for file in (ROOT / folder).rglob("*")
            if file.is_file() and "__pycache__" not in file.parts
        }
    run("make an environment", [*uv, "venv", "--python", sys.executable, env])
    run("install the wheel", [*uv, "pip", "install", "--python", env, "-c", ROOT / "constraints.txt", wheel])
    assert not list(env.glob("lib/*/site-packages/torch"))

    # The commands that need no PyTorch have all that they import, without the extras that the tests have.
    run("import the roles", [env / "bin/python", "-c", "import mimawari.watch.stream, mimawari.web.service"])
    (tmp_path / "comments.csv").write_text(f"text\n{FINE}\n{ABUSE}\n")
    for arguments, actions in (
        (["moderate", "comments.csv"], {"allow", "hide"}),
        (["demo", "--once"], {"allow", "review", "hide"}),
    ):
        command = [env / "bin/mimawari", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": os.defpath}, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert {each["action"] for each in json_lines(done.stdout.decode())} == actions
