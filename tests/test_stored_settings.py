"""Several daemons, with different files, share the models' stored settings."""

import json

from tests.rig import Daemon


def stored(server):
    return json.loads(server.client.hget("spamd:model:{default}:meta", "settings"))


def test_settings_that_a_daemon_does_not_name_stay(server, start):
    start("[models.default]\nthreshold = 0.9\nmax_examples = 50").stop()
    before = stored(server)
    start("").stop()
    assert stored(server) == before
    start("[models.default]\nalpha = 2").stop()
    assert stored(server) == before | {"alpha": 2}
    start('[models.default]\nthreshold = 0.5\nmax_examples = "all"').stop()
    assert stored(server) == before | {"alpha": 2, "threshold": 0.5, "max_examples": None}


def test_a_setting_that_clashes_with_a_stored_one_names_it(server, start, tmp_path):
    start("[models.default]\nthreshold = 0.9").stop()
    with Daemon(server.url, tmp_path, '[models.default]\nlabels = ["a", "b"]') as daemon:
        assert daemon.process.wait(30) == 78
    assert "threshold" in daemon.logged("cannot run")[0]["cause"]
