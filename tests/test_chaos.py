import pytest

from benchmarks import chaos


@pytest.mark.slow
def test_a_short_chaos_run_does_no_damage():
    result = chaos.run(2000, 21, deployment="one-server")
    assert not any(result.damage.values()), result
