"""What is remembered. A forgotten note keeps its id, and nothing else."""

from typing import Any

from sagent.errors import SagentError
from sagent.records.memory import Note
from sagent.store.table import Table


class Notes(Table[Note]):
    name, letter, noun, hint = "notes", "n", "note", "`sagent memory` lists them."

    def add(self, key: str, note: Note) -> Note:
        with self._db.transaction():
            same = (kept for kept in self.kept(note.kind) if (kept.text, kept.repo) == (note.text, note.repo))
            if earlier := self.with_key(key) or next(same, None):
                return earlier
            note = self._insert(key, note)
            self._pages.add(note.id, note.owner, note.text)
            return note

    def get(self, id: str) -> Note:
        note = super().get(id)
        if not note.text:
            raise SagentError(f"{note.id} has been forgotten.", self.hint)
        return note

    def change(self, id: str, **changes: Any) -> Note:
        with self._db.transaction():
            note = self._update(id, **changes)
            self._pages.remove(note.id)
            self._pages.add(note.id, note.owner, note.text)
            return note

    def forget(self, id: str) -> None:
        self.change(id, text="")

    def kept(self, *kinds: str) -> list[Note]:
        """The newest first."""
        notes = self._select(f"kept AND kind IN ({', '.join('?' * len(kinds))})", *kinds)
        return sorted(notes, key=lambda note: -int(note.id[1:]))
