import pytest

import spamd
from spamd.settings import ModelSettings, Settings


@pytest.mark.parametrize("labels", [("spam", "normal"), ("normal", "spam")])
@pytest.mark.parametrize("threshold", [0.01, 0.2, 1 / 3, 0.4, 0.5, 0.6, 0.9])
def test_spam_is_what_lies_above_the_threshold(server, labels, threshold):
    model = ModelSettings(estimator="presence", labels=labels, threshold=threshold)
    with spamd.Filter(Settings(redis_url=server.url, models={"default": model})) as words:
        assert words.classify("a").label == "normal"
        words.learn_many([("a", "spam"), ("b", "normal")])
        for text, probability in {"a": 2 / 3, "b": 1 / 3, "c": 1 / 2}.items():
            verdict = words.classify(text)
            assert verdict.probability == pytest.approx(probability)
            assert verdict.label == ("spam" if probability > threshold else "normal")
