"""Ranked search over everything that can be recalled."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass

from sagent.recall.opening import find
from sagent.recall.sight import Sight
from sagent.recall.stubs import Stub, stub_of
from sagent.store import Store
from sagent.store.index import Candidate
from sagent.text import one_line
from sagent.words import Term, terms_in

_MOST_TERMS = 16
_EXCERPT = 240
_USUAL_LENGTH = 2000
_INHERITED, _WEAKEST = 0.4, 0.2


@dataclass(frozen=True)
class Hit:
    stub: Stub
    page: int
    text: str

    def __str__(self) -> str:
        about = self.stub.about + (f", page {self.page}" if self.page > 1 else "")
        is_repeated = self.text.startswith(self.stub.text.removesuffix("…"))
        return f"{self.stub.id} ({about}){'' if is_repeated else ': ' + self.stub.text}\n    {self.text}"


async def search(store: Store, query: str, sight: Sight, limit: int, but: Collection[str] = ()) -> list[Hit]:
    """The best page of each record. Between equals the newer comes first, and what only repeats a hit comes last."""
    terms = terms_in(query)
    if len(terms) > _MOST_TERMS:  # long words tend to be the rare ones
        terms = sorted(terms, key=lambda term: -len(term.written.encode()))[:_MOST_TERMS]
    candidates, weights = await store.index.candidates(terms, sight.owners, sight.strangers)
    ranked = await asyncio.to_thread(_ranked, [page for page in candidates if page.id not in but], weights, limit)
    found = ((find(store, page.id), page.page, excerpt) for page, excerpt in ranked)
    hits = (Hit(stub_of(store, record), page, excerpt) for record, page, excerpt in found if record)
    return [hit for hit in hits if sight.sees(hit.stub.owner)]


def _ranked(pages: list[Candidate], weights: dict[Term, float], limit: int) -> list[tuple[Candidate, str]]:
    own = {page.number: _score(page, weights) for page in pages}
    # An output seldom names what its task was about, so it takes on some of the task's own score.
    of_task = {page.id: own[page.number] for page in pages if page.id == page.owner}
    scores = {page.number: own[page.number] + of_task.get(page.owner, 0) * _INHERITED for page in pages}
    least = max(scores.values(), default=0) * _WEAKEST
    rising = sorted(pages, key=lambda page: (scores[page.number], page.number))
    best = {page.id: page for page in rising}
    firsts: dict[str, tuple[Candidate, str]] = {}
    repeats = []
    for page in reversed(rising):
        if page is best[page.id] and len(firsts) < limit and scores[page.number] >= least:
            excerpt = _excerpt(page.text, weights)
            if (gist := re.sub(r"\d+", "", excerpt)) in firsts:
                repeats.append((page, excerpt))
            else:
                firsts[gist] = page, excerpt
    return [*firsts.values(), *repeats][:limit]


def _score(page: Candidate, weights: dict[Term, float]) -> float:
    """BM25, in which holding a term at all counts for far more than repeating it or being short."""
    text, score = page.text.lower(), 0.0
    damping = 0.2 + 0.1 * len(text) / _USUAL_LENGTH
    for term, weight in weights.items():
        if page.holds.get(term, True) and (times := text.count(term.written) or page.holds.get(term, 0)):
            score += weight * times / (times + damping)
    return score


def _excerpt(text: str, weights: dict[Term, float]) -> str:
    """The stretch that holds the most telling terms."""
    lower = text.lower()
    starts = [max(0, at - _EXCERPT // 3) for term in weights if (at := lower.find(term.written)) >= 0]

    def worth(start: int) -> float:
        return sum(weight for term, weight in weights.items() if term.written in lower[start : start + _EXCERPT])

    start = max(starts, key=worth, default=0) if len(text) > _EXCERPT else 0
    return ("…" if start else "") + one_line(text[start : start + 2 * _EXCERPT], _EXCERPT)
