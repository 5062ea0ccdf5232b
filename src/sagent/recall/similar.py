"""The open and recent tasks that are most like a request."""

import math
import re
from collections import defaultdict

from sagent.records.feed import Event
from sagent.records.tasks import State, Task
from sagent.store import Store
from sagent.words import terms_in

_RECENT = 200
_LEAST_SHARE = 0.2  # of the request's weight
_STEM = 5
_ENDINGS = {state for state in State if not state.under_way}
_FILLER = re.compile(
    "the|and|for|that|this|with|from|into|was|are|has|have|had|not|but|you|can|could|would|should|please|what|when|why"
    "|how|now|too|also|again|fix|add|make|its|there|then|than|them|they|our|all|any|some|out|use|does|did"
)


class SimilarTasks:
    """Held in memory, so that a turn costs the same however much is stored."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._words: dict[str, tuple[set[str], set[str]]] = {}  # of its title, and of all of it
        self._holders: defaultdict[str, set[str]] = defaultdict(set)
        self._open: set[str] = set()
        unsettled = store.tasks.in_state(*(state for state in State if state.is_open), limit=_RECENT)
        for task in sorted([*unsettled, *store.tasks.newest(_RECENT)], key=lambda task: int(task.id[1:])):
            self._learn(task)
        store.listeners.append(self._on_event)

    def to(self, request: str, limit: int) -> list[Task]:
        asked = _words_in(request) if self._words else set()
        scores: defaultdict[str, float] = defaultdict(float)
        for word in asked & self._holders.keys():
            for id in self._holders[word]:
                scores[id] += self._weight(word)
        whole = sum(map(self._weight, asked))
        best = sorted(scores, key=lambda id: (scores[id], int(id[1:])), reverse=True)[:limit]
        alike = (id for id in best if scores[id] >= _LEAST_SHARE * whole or len(self._words[id][0] & asked) > 1)
        return [self._store.tasks.get(id) for id in alike]

    def _weight(self, word: str) -> float:
        return math.log(1 + len(self._words) / max(1, len(self._holders.get(word, ()))))

    def _on_event(self, event: Event) -> None:
        if event.kind == "task" and (event.change == "created" or event.change in _ENDINGS):
            self._learn(self._store.tasks.get(event.subject))

    def _learn(self, task: Task) -> None:
        self._forget(task.id)
        if task.monitor or task.silent:
            return
        request = (
            (self._store.pages.get(task.id, 1) or "").replace("## The person's own words", "").removeprefix("# Task:")
        )
        words = _words_in(request[:1000]) | _words_in((task.summary or "")[:1000])
        self._words[task.id] = _words_in(task.title), words
        for word in words:
            self._holders[word].add(task.id)
        if task.state.is_open:
            self._open.add(task.id)
        if len(self._words) > _RECENT + min(len(self._open), _RECENT):
            oldest = next(iter(self._words))
            self._forget(next((id for id in self._words if id not in self._open), oldest))

    def _forget(self, id: str) -> None:
        self._open.discard(id)
        for word in self._words.pop(id, ((), ()))[1]:
            self._holders[word].discard(id)
            if not self._holders[word]:
                del self._holders[word]


def _words_in(text: str) -> set[str]:
    words = (term.written for term in terms_in(text) if len(term.written.encode()) > 2)
    return {word.removesuffix("s")[:_STEM] if word.isalpha() else word for word in words if not _FILLER.fullmatch(word)}
