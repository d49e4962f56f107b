"""The table that `train` ends with: what came of the messages in each folder."""

from collections import Counter

from msgspec import Struct, field

from spamd.training.files.rows import Source

_MOST_LINES = 20


class Line(Struct):
    folder: str
    label: str | None
    folders: int = 0
    """How many it stands for, since all users' folders of one name share a line."""
    learnt: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """By reason."""


class Tally:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, str | None], Line] = {}
        self._seen = set[tuple[str, str | None, str]]()

    def add(self, source: Source, label: str | None, skipped: str | None = None, count: int = 1) -> None:
        if (line := self._lines.get((source.name, label))) is None:
            line = self._lines[source.name, label] = Line(source.name, label)
        if (key := (source.name, label, source.mailbox or source.path)) not in self._seen:
            self._seen.add(key)
            line.folders += 1
        if skipped:
            line.skipped[skipped] += count
        else:
            line.learnt += count

    def lines(self) -> list[Line]:
        """The largest of each label, and then a line for the rest of that label."""
        by_label: dict[str | None, list[Line]] = {}
        for line in sorted(self._lines.values(), key=lambda line: -line.learnt - line.skipped.total()):
            by_label.setdefault(line.label, []).append(line)
        most = _MOST_LINES
        while most > 1 and sum(min(len(lines), most) for lines in by_label.values()) > _MOST_LINES:
            most -= 1
        shown = []
        for label, lines in sorted(by_label.items(), key=lambda pair: (pair[0] is None, pair[0])):
            if len(lines) > most:
                rest = lines[most - 1 :]
                folders, learnt = sum(each.folders for each in rest), sum(each.learnt for each in rest)
                skipped = sum((each.skipped for each in rest), Counter[str]())
                lines[most - 1 :] = [Line("other folders", label, folders, learnt, skipped)]
            shown += lines
        return shown
