"""The owner's own hand on what is remembered. What they type here is an instruction."""

from dataclasses import asdict, replace

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.protocol import Json
from sagent.recall import memory
from sagent.recall.stubs import scope_of
from sagent.records.memory import Note


async def every(call: Call, here: bool = False) -> list[Json]:
    scopes = (None, repo_scope(call.origin().repo)) if here else None
    notes = call.store.notes.kept("instruction", "note", "finding")[::-1]
    return [_view(call, note) for note in notes if not scopes or note.repo in scopes]


async def add(call: Call, text: str, here: bool = False) -> Json:
    repo = call.origin().repo if here else None
    if here and not repo:
        raise SagentError("You are not in a repository.", "Name one with --repo.")
    note = Note(kind="instruction", text=await _words(call, text), repo=repo and repo_scope(repo), source=None)
    return _keep(call, note)


async def edit(call: Call, id: str, text: str) -> Json:
    words = await _words(call, text)
    return _keep(call, replace(call.store.notes.get(id), kind="instruction", text=words, source=None))


async def forget(call: Call, ids: list[str]) -> list[Json]:
    notes = list({note.id: note for note in map(call.store.notes.get, ids)}.values())
    with call.store.transaction():
        for note in notes:
            call.store.notes.forget(note.id)
    return [_view(call, note) for note in notes]


async def _words(call: Call, text: str) -> str:
    await call.take_in(text)
    return memory.checked(call.daemon.access.mask_typed(text))


def _keep(call: Call, note: Note) -> Json:
    return _view(call, memory.keep(call.store, call.key, note, call.daemon.settings.config.budget.memory_tokens))


def _view(call: Call, note: Note) -> Json:
    return asdict(note) | {"scope": scope_of(call.store, note)}
