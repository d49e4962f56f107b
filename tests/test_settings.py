import re
import subprocess
import sys

import msgspec
import pytest

from spamd import SettingsError, settings
from spamd.settings import ModelSettings, Settings
from tests.rig import ROOT, Daemon, program


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "s.toml").write_text(text, encoding="utf-8")
        return settings.load(tmp_path / "s.toml", flags)

    return load


def test_flags_then_variables_then_the_file(load, monkeypatch):
    assert load("\ufeffworkers = 1").workers == 1
    monkeypatch.setenv("SPAMD_WORKERS", "2")
    assert load("workers = 1", workers=None).workers == 2
    assert load("workers = 1", workers=3).workers == 3


def test_the_users_file_then_the_systems(tmp_path):
    settings.SYSTEM_FILE.write_text('prefix = "system"')
    own = tmp_path / "config/spamd/spamd.toml"
    own.write_text('prefix = "own"')
    assert settings.load().prefix == "own"
    own.unlink()
    assert settings.load().prefix == "system"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("wokers = 2", "unknown key `wokers`"),
        ("workers = 0", "workers"),
        ("workers = ", "not valid TOML"),
        ('prefix = "a*"', "prefix"),
        ('prefix = "a[b]"', "prefix"),
        ("[models.a]\naplha = 1", "models.a: unknown key `aplha`"),
        ("[models.a]\nalpha = nan", "models.a.alpha"),
        ('[models.a]\nestimator = "magic"', "models.a.estimator"),
        ('[models.a]\nlabels = ["x", "X"]', "letter case"),
        ('[models.a]\nlabels = ["spam", "ham"]', "write 'ham' as 'normal'"),
        ('[models.a]\nlabels = ["x", "y"]\nthreshold = 0.9', "threshold"),
        ('[models."a b"]', "model name"),
    ],
)
def test_a_bad_setting_names_itself(load, text, named):
    with pytest.raises(SettingsError, match=re.escape(named)):
        load(text)


@pytest.mark.parametrize(("name", "value"), [("SPAMD_WORKERS", "many"), ("SPAMD_REDIS_URI", "redis://")])
def test_a_bad_variable_names_itself(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=name):
        settings.load()


def test_the_example_file_loads_and_shows_the_true_defaults(load):
    example = (ROOT / "config/spamd.toml").read_text()
    expected = Settings(models={"default": ModelSettings()})
    assert load(example) == load(re.sub(r"^#(?=\w)", "", example, flags=re.M)) == expected
    sections = [field.type for field in msgspec.structs.fields(Settings) if hasattr(field.type, "__struct_fields__")]
    keys = [key for kind in (Settings, ModelSettings, *sections) for key in kind.__struct_fields__]
    assert [key for key in keys if not re.search(rf"\b{key} = |\[{key}\b", example)] == []


@pytest.mark.parametrize("change", ['estimator = "presence"', 'labels = ["junk", "normal"]'])
def test_settings_that_would_misread_the_counts_stop_start_up(server, taught, tmp_path, change):
    before = server.counts()
    with Daemon(server.url, tmp_path, f"[models.default]\n{change}") as daemon:
        assert daemon.process.wait(60) == 78
    assert f"models.default.{change.split()[0]}" in daemon.logged("cannot run")[0]["cause"]
    assert server.counts() == before


def test_labels_can_be_reordered_and_added(taught, start):
    before = taught.classify("free prize")
    start('[models.default]\nlabels = ["normal", "spam"]').stop()
    assert taught.classify("free prize").score == pytest.approx(before.score)
    start('[models.default]\nlabels = ["phishing", "normal", "spam"]')
    assert taught.learn("verify your password", "phishing") == "learned"


@pytest.mark.parametrize("name", ["spamd-filter.service", "spamd-follow.service", "spamd-redis.service"])
def test_the_systemd_unit_is_valid_and_hardened(tmp_path, name):
    analyze, unit = program("systemd-analyze"), tmp_path / name
    unit.write_text((ROOT / "systemd" / unit.name).read_text().replace("/opt/spamd/bin/spamd", sys.executable))
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr
    rated = subprocess.run([analyze, "security", "--offline=true", unit], capture_output=True, text=True)
    assert float(re.search(r"exposure level.*: (\d+\.\d)", rated.stdout)[1]) <= 2.0
