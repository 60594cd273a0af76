import re
from pathlib import Path

import pytest

from mimawari.errors import MimawariError
from mimawari.settings import Settings, load_settings
from mimawari.stream import metrics


def test_variables_outrank_the_file_and_its_paths_are_relative_to_it(home, monkeypatch):
    home.mkdir()
    (home / "mimawari.toml").write_text('batch_size = 7\npartitions = 2\npolicy = "sites.toml"')
    monkeypatch.setenv("MIMAWARI_BATCH_SIZE", "9")
    settings = load_settings()
    assert (settings.batch_size, settings.partitions, settings.policy) == (9, 2, home / "sites.toml")


def test_a_misspelt_setting_in_the_file_is_named(tmp_path, monkeypatch):
    (tmp_path / "other.toml").write_text("bach_size = 7")
    monkeypatch.setenv("MIMAWARI_CONFIG", str(tmp_path / "other.toml"))
    with pytest.raises(MimawariError, match=r"`bach_size` is no setting\. Did you mean `batch_size`"):
        load_settings()


def test_the_database_password_does_not_print():
    assert "hunter2" not in repr(Settings(database_url="postgresql://u:hunter2@127.0.0.1/x"))


def test_the_docs_describe_every_setting_and_metric():
    docs = Path("docs/operating.md").read_text()
    names = re.findall(r'"(mimawari_\w+)"', Path(metrics.__file__).read_text())
    assert [name for name in [*Settings.model_fields, *names] if f"`{name}" not in docs] == []
