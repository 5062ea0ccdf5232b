"""On whose word the Router acts. While a member's message is in the turn, code narrows what its tools can reach."""

import re

from sagent.errors import SagentError
from sagent.recall.sight import ROUTERS, Sight
from sagent.records import Message
from sagent.store import Store

_QUOTED_WORDS = 6
_TELLING_WORD = re.compile(r"(?=\S*\d)(?=\S*[^\W\d])\S{10,}")  # a password or a token, say


class Authority:
    def __init__(self, store: Store) -> None:
        self._store = store

    def request(self, id: str) -> Message:
        """The message that asked. A member must not be able to have an old one of the owner's named instead."""
        turn = self._store.messages.unanswered("read")
        if not id.strip() and len({each.thread if each.sender == "member" else "" for each in turn}) > 1:
            raise SagentError(
                "More than one person is asking.", "Give `request`: the id of the message that this is for."
            )
        message = self._store.messages.get(id) if id.strip() else turn[-1]
        if message.sender not in ("owner", "member"):
            raise SagentError(f"{id} is not a message from the person.", "Give the id of the message that asked.")
        if message.remote and message.remote.device not in self._store.relaying.senders():
            raise SagentError(f"The token that sent {message.id} has been revoked.", "Do nothing for it.")
        if message.sender == "owner" and message not in turn and any(each.sender == "member" for each in turn):
            raise SagentError(f"A member is asking, and {id} is the owner's.", "Give the id of the member's message.")
        return message

    def sight(self) -> Sight:
        members = [message for message in self._store.messages.unanswered("read") if message.sender == "member"]
        if not members:
            return ROUTERS
        threads = {message.thread for message in members}
        tasks = {
            task.id for task in self._store.tasks.newest(200) if task.member and threads.intersection(task.threads)
        }
        return Sight(frozenset(threads | tasks), strangers=False)

    def refuse_quotes(self, text: str, to: Message) -> None:
        """Of what the owner has said lately, or has had remembered, and the member has not said too."""
        if to.sender != "member":
            return
        private = [message.text for message in self._store.messages.newest_from_owner(200)]
        private += [note.text for note in self._store.notes.kept("instruction", "note")]
        theirs = " ".join(
            message.text for message in self._store.messages.latest_in(to.thread, 50) if message.sender == "member"
        )
        quoted = _marks(text) - _marks(theirs)
        if any(quoted & _marks(words[:20_000]) for words in private):
            raise SagentError("That quotes what the owner said in private.", "Leave it out.")


def _marks(text: str) -> set[object]:
    words = re.findall(r"\w+", text.lower())
    runs = zip(*(words[start:] for start in range(_QUOTED_WORDS)), strict=False)
    return {*runs, *(word.strip(".,;:!?\"'`()") for word in _TELLING_WORD.findall(text))}
