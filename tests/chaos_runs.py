"""Short chaos runs on the other deployments, and proof that a run notices damage. `make test-chaos` runs them."""

import pytest

from benchmarks import chaos


@pytest.mark.parametrize(("deployment", "faults"), [("private", 6), ("cluster", 14), ("sentinel", 4)])
def test_a_short_chaos_run_does_no_damage(deployment, faults):
    result = chaos.run(2000, faults, deployment=deployment)
    assert not any(result.damage.values()), result


@pytest.mark.parametrize(
    ("safeguard", "fault", "damage"), [("pending-check", "frozen", "doubled"), ("receipts", "cut", "wrong outcomes")]
)
def test_it_fails_without_a_safeguard(safeguard, fault, damage):
    assert chaos.run(2000, 12, only=fault, without=safeguard).damage[damage]
