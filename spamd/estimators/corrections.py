"""What the counts of a message's fingerprint say: how its near-duplicates were labelled, and corrected.

A band's plain count is the number of examples that have it. The surprise column of a fingerprint holds votes.
"""

import numpy as np

from spamd.compiled import Indices, compiled, inner
from spamd.estimators.base import Flags, Floats
from spamd.estimators.table import Counts
from spamd.features.fingerprint import HASHES
from spamd.features.tokenizer import is_mail

OWN, RIVALS, IN_STEP, OWN_VOTES, SHARED_BANDS, VOTE = range(6)
"""The columns of a tally: an example's near-duplicates with its label, with another, and earlier in its step; the
votes and the bands of those with its label; and its own vote.
"""

_LEAST_BANDS = 2
_DISPUTED = 2  # votes on both sides: corrections have gone back and forth, so the words decide again
_NARROWLY = 0.1


@inner
def apply_corrections(counts: Counts, offsets: Indices, spans: Indices, evidence: Floats, standing: Floats) -> None:
    """Give a corrected message just enough evidence to win. ``standing`` is each label's score without any."""
    for message in range(len(offsets) - 1):
        start, end, votes = offsets[message], offsets[message + 1], 0
        for column in range(np.uint32(len(standing)), np.uint32(counts.shape[1])):
            for n in range(HASHES):
                votes |= counts[np.uint32(end - HASHES + n), column]
        label = _corrected_to(counts, end - HASHES, spans, start, end) if votes else -1  # few have any
        if label >= 0:
            joint = standing.copy()
            for feature in range(start, end):
                for each in range(len(joint)):
                    joint[each] += evidence[feature, each]
            own, joint[label] = joint[label], -np.inf
            evidence[end - HASHES, label] = max(joint.max() + _NARROWLY - own, 0)


@compiled
def tally(
    counts: Counts, offsets: Indices, spans: Indices, hashes: Indices, labels: Indices, winners: Indices, new: Flags
) -> Indices:
    """A row for each example. ``hashes`` numbers the distinct hashes of their fingerprints."""
    half, found = counts.shape[1] // 2, np.zeros((len(labels), 6), np.int32)
    added, own = np.zeros((hashes.size, 2 * half), np.int32), np.empty((HASHES, 2 * half), np.int32)
    for example, label in enumerate(labels):
        start, end, lead = offsets[example], offsets[example + 1], 0
        for n in range(HASHES):
            for column in range(2 * half):
                own[n, column] = counts[end - HASHES + n, column] + added[hashes[example, n], column]
            rival_votes = 0
            for other in range(half):
                if other != label:
                    found[example, RIVALS] = max(found[example, RIVALS], own[n, other])
                    rival_votes = max(rival_votes, own[n, half + other])
            found[example, OWN] = max(found[example, OWN], own[n, label])
            found[example, OWN_VOTES] = max(found[example, OWN_VOTES], own[n, half + label])
            found[example, SHARED_BANDS] += 1 if own[n, label] else 0
            found[example, IN_STEP] = max(found[example, IN_STEP], added[hashes[example, n], label])
            if n == 0 or min(rival_votes, own[n, half + label]) < _DISPUTED:
                lead = max(lead, rival_votes - own[n, half + label])
        corrected = _corrected_to(own, 0, spans, start, end)
        if (corrected if corrected >= 0 else winners[example]) != label:
            found[example, VOTE] = lead + 1
        for n in range(HASHES if new[example] else 0):
            added[hashes[example, n], label] += 1 if n else 0
            added[hashes[example, n], half + label] += found[example, VOTE]
    return found


@inner
def undisputed(counts: Counts, first: int, label: int) -> int:
    """How many near-duplicates of the fingerprint that starts at a row have a label, unless any has another."""
    most = 0
    for row in range(first, first + HASHES):
        most = max(most, counts[row, label])
        if counts[row, : counts.shape[1] // 2].sum() > counts[row, label]:
            return 0
    return most


@compiled
def mostly_labelled(counts: Counts, offsets: Indices, label: int) -> Flags:
    """For each message: whether it has near-duplicates among the examples, and most of them have a label."""
    found = np.empty(len(offsets) - 1, np.bool_)
    for message in range(len(found)):
        lead = 0
        for row in range(offsets[message + 1] - HASHES, offsets[message + 1]):
            for each in range(counts.shape[1] // 2):
                lead += counts[row, each] if each == label else -counts[row, each]
        found[message] = lead > 0
    return found


@inner
def _corrected_to(counts: Counts, first: int, spans: Indices, start: int, end: int) -> int:
    """The label that corrections give to the fingerprint that starts at a row, or -1."""
    half, label, ahead = counts.shape[1] // 2, -1, 0
    for row in range(first, first + HASHES):
        leader, most, second = -1, 0, 0
        for each in range(half):
            votes = counts[row, half + each]
            leader, most, second = (each, votes, most) if votes > most else (leader, most, max(second, votes))
        if most > second and row == first:
            return leader
        if most > second and second < _DISPUTED:
            label = label if ahead else leader
            ahead += 1 if leader == label else -1
    if ahead < _LEAST_BANDS:
        return -1
    # Mails have boilerplate in common, so among them one label does not overrule two.
    for row in range(first, first + HASHES if is_mail(spans, start, end) else first):
        for each in range(half):
            if each != label and counts[row, each] > 1:
                return -1
    return label
