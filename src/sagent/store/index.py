"""The full-text index of the pages. It is filled in the background, so that no write waits for it."""

import asyncio
import heapq
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sagent.records.messages import OUTSIDE
from sagent.store.database import Database
from sagent.words import Term, indexable

_BATCH_CHARACTERS = 15_000  # a few milliseconds' work
_NEWEST, _NEWEST_OF_PHRASE = 1000, 100  # of each term's pages; a phrase's are far dearer to find
_CANDIDATES = 120
_SHORTEST_PREFIX = 4
_LEAST_TELLING = math.log(1 + 10)  # the weight of a word that is on one page in ten


@dataclass(frozen=True)
class Candidate:
    holds: dict[Term, bool]  # as far as the index was asked
    number: int
    id: str
    page: int
    owner: str
    text: str


class Index:
    SUBJECT = "pages"

    def __init__(self, database: Database) -> None:
        self._db = database

    def is_behind(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM pages WHERE number > ? LIMIT 1", self._indexed()))

    async def catch_up(self, pause: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)) -> None:
        while self.is_behind():
            with self._db.transaction(durable=False):
                last, room = self._indexed(), _BATCH_CHARACTERS
                sql = "SELECT number, owner, text FROM pages WHERE number > ? ORDER BY number LIMIT 1"
                while room > 0 and (found := self._db.rows(sql, last)):
                    last, owner, text = found[0]
                    self._db.rows(
                        "INSERT INTO words (rowid, text, owner) VALUES (?, ?, ?)", last, indexable(text), owner
                    )
                    room -= len(text) + 200
                self._db.set_mark("indexed", last)
            await pause()

    def remove(self, pages: Sequence[tuple[int, str, str]]) -> None:
        """The index keeps no text, so it must be told again what it is to forget."""
        indexed = self._indexed()
        for number, owner, text in pages:
            if number <= indexed:
                sql = "INSERT INTO words (words, rowid, text, owner) VALUES ('delete', ?, ?, ?)"
                self._db.rows(sql, number, indexable(text), owner)

    async def candidates(
        self, terms: Sequence[Term], owners: Collection[str] | None, strangers: bool
    ) -> tuple[list[Candidate], dict[Term, float]]:
        """The pages worth ranking, and how telling each term is."""
        await self.catch_up()
        return await self._db.aside(lambda rows: _Lookup(rows, owners, strangers).candidates(terms))

    def _indexed(self) -> int:
        return int(self._db.mark("indexed") or 0)


class _Lookup:
    """SQLite's own ranking reads every page that holds a term. This reads a bounded number, whatever is stored."""

    def __init__(self, rows: Callable[..., list[Any]], owners: Collection[str] | None, strangers: bool) -> None:
        self._rows = rows
        self._scope = "" if owners is None else f" AND owner: ({' OR '.join(map(_quoted, owners))})"
        self._scope += "" if strangers else f" NOT owner: {OUTSIDE}"
        self._total = rows("SELECT max(number) FROM pages")[0][0] or 0

    def candidates(self, terms: Sequence[Term]) -> tuple[list[Candidate], dict[Term, float]]:
        found = {term: hits for term in terms if " " not in term.phrase and (hits := self._pages_with(term))}
        everywhere = {
            term.phrase
            for term, hits in found.items()
            if len(hits) == _NEWEST and self._weight(term, hits) < _LEAST_TELLING
        }
        for term in (term for term in terms if " " in term.phrase):
            words = term.phrase.split()
            for end in (0, -1):  # the "src" and "py" of a path make it slow to find, and no easier to tell
                if len(words) > 2 and words[end] in everywhere:
                    del words[end]
            if hits := self._newest(_quoted(" ".join(words)), _NEWEST_OF_PHRASE):
                found[term] = hits
        weights = {term: self._weight(term, hits) for term, hits in found.items()}
        known = {term: set(hits) for term, hits in found.items()}
        # Of a common term only the newest pages are known. Older ones are found where it meets other terms.
        common = sorted(
            (term for term in found if len(found[term]) == _most(term)), key=weights.__getitem__, reverse=True
        )
        meeting = [term for term in common if term.phrase.count(" ") < 2]  # a longer phrase's words stand for it
        for size in range(2, min(len(meeting), 4) + 1):
            together = self._newest(" AND ".join(_quoted(term.phrase) for term in meeting[:size]), _CANDIDATES // 3)
            for term in meeting[:size]:
                known[term].update(together)
            if len(together) < _CANDIDATES // 3:  # that was all of them
                break
        scores: defaultdict[int, float] = defaultdict(float)
        for term, numbers in known.items():
            for number in numbers:
                scores[number] += weights[term]
        best = [number for _, number in heapq.nlargest(_CANDIDATES, zip(scores.values(), scores, strict=True))]
        pages = self._rows(
            f"SELECT number, id, page, owner, text FROM pages WHERE number IN ({', '.join(map(str, best))})"
        )

        def holds(number: int) -> dict[Term, bool]:
            asked = (t for t in found if number in known[t] or t not in common or number > found[t][-1])
            return {term: number in known[term] for term in asked}

        return [Candidate(holds(page[0]), *page) for page in pages], weights

    def _pages_with(self, term: Term) -> list[int]:
        hits = self._newest(_quoted(term.phrase), _NEWEST)
        if hits or len(term.phrase) < _SHORTEST_PREFIX:
            return hits
        return self._newest(_quoted(term.phrase) + "*", _NEWEST - 1)  # the start of a commit's id, say

    def _newest(self, expression: str, limit: int) -> list[int]:
        sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [number for (number,) in self._rows(sql, f"text: ({expression}){self._scope}", limit)]

    def _weight(self, term: Term, hits: list[int]) -> float:
        span = self._total - hits[-1] + 1 if len(hits) == _most(term) else self._total
        return math.log(1 + span / len(hits))


def _most(term: Term) -> int:
    return _NEWEST_OF_PHRASE if " " in term.phrase else _NEWEST


def _quoted(text: str) -> str:
    return '"' + text.replace('"', " ") + '"'
