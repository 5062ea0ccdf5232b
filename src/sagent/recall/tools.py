"""The two tools that every role has. Each method's docstring and signature are what the model sees."""

from collections.abc import Callable

from sagent.recall import opening, search
from sagent.recall.sight import ROUTERS, Sight
from sagent.store import Store

_MOST_HITS = 8


class RecallTools:
    def __init__(self, store: Store, sight: Callable[[], Sight]) -> None:
        self._store, self._sight = store, sight

    async def recall(self, id: str, page: int = 1) -> str:
        """Open any id that you have seen (m4, t12, o7), with the ids that it links to."""
        return str(opening.recall(self._store, id, page, self._sight()))

    async def search(self, query: str) -> str:
        """Find earlier messages, tasks, reports, command output, diffs and notes by their words. The rarer the words
        that match, the higher it ranks."""
        asking = [message.id for message in self._store.messages.unanswered("read")] if self._sight() == ROUTERS else []
        hits = await search.search(self._store, query, self._sight(), _MOST_HITS, but=asking)
        return "\n".join(map(str, hits)) or "Nothing holds any of those words."
