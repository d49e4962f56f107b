import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from spamd import Verdict
from spamd.training.evaluation import Trial

scores = st.lists(st.integers(-5, 5), min_size=1)


@given(scores, scores, st.floats(0, 1))
def test_the_area_and_the_threshold(spam, normal, rate):
    trial = Trial(["spam", "normal"])
    for label, own in (("spam", spam), ("normal", normal)):
        for score in own:
            trial.add(label, Verdict("spam" if score > 0 else "normal", score, 0.5, False, "default"))
    two = trial.report(rate, interleaved=False).two_labels
    area = roc_auc_score([1] * len(spam) + [0] * len(normal), spam + normal)
    assert two.one_minus_roca_percent == pytest.approx(100 * (1 - area), abs=1e-9)
    assert sum(score > two.threshold.score for score in normal) / len(normal) <= rate
