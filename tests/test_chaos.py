import pytest

from benchmarks import chaos


def test_a_short_chaos_run_does_no_damage():
    result = chaos.run(10_000, 20)
    assert not any(result.damage.values()), result


@pytest.mark.parametrize(("safeguard", "damage"), [("pending-check", "doubled"), ("receipts", "wrong outcomes")])
def test_it_fails_without_a_safeguard(safeguard, damage):
    assert chaos.run(10_000, 18, without=safeguard).damage[damage]
