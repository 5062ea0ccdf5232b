"""On whose word the Router acts. While others can read the answer, code narrows what its tools can reach."""

from sagent.errors import SagentError
from sagent.recall.privacy import private_results, quote_finder, said_in_private
from sagent.recall.sight import ROUTERS, Sight, began_in_public
from sagent.records.messages import Message
from sagent.store import Store


class Authority:
    def __init__(self, store: Store) -> None:
        self._store = store

    def request(self, id: str) -> Message:
        """The message that asked. A member must not be able to have an old one of the owner's named instead."""
        turn = self._store.messages.unanswered("read")
        askers = {(each.thread, each.member) if each.is_shared else None for each in turn}  # None: the owner in private
        if not id.strip() and len(askers) > 1:
            raise SagentError(
                "More than one person is asking.", "Give `request`: the id of the message that this is for."
            )
        message = self._store.messages.get(id) if id.strip() else turn[-1]
        if message.sender not in ("owner", "member"):
            raise SagentError(f"{id} is not a message from the person.", "Give the id of the message that asked.")
        if message.remote and message.remote.device not in self._store.relaying.senders():
            raise SagentError(f"The token that sent {message.id} has been revoked.", "Do nothing for it.")
        if message.place and not self._store.members.named(message.place.author):
            raise SagentError(f"Whoever wrote {message.id} is no longer a member.", "Do nothing for it.")
        self.require_near(message)
        return message

    def require_near(self, message: Message) -> None:
        """A member's words must not be able to make the Router act for another, or speak somewhere else."""
        turn = self._store.messages.unanswered("read")
        writing = {(each.thread, each.member) for each in turn if each.member}
        if writing and message not in turn and (message.thread, message.member) not in writing:
            whose = "the owner's" if message.sender == "owner" else "another's"
            raise SagentError(
                f"A member is asking, and {message.id} is {whose}.", "Give the id of the member's message."
            )

    def sight(self) -> Sight:
        threads = {message.thread for message in self._store.messages.unanswered("read") if message.is_shared}
        if not threads:
            return ROUTERS
        there = (task for task in self._store.tasks.newest(200) if threads.intersection(task.threads))
        tasks = {task.id for task in there if began_in_public(self._store, task)}
        return Sight(frozenset(threads | tasks), strangers=False)

    def refuse_quotes(self, text: str, to: Message) -> None:
        """With only the owner in the turn, what they have just asked to be passed on is their say."""
        turn = self._store.messages.unanswered("read")
        asked = [] if any(message.is_shared for message in turn) else [message.text for message in turn]
        if to.is_shared and self._is_quote(text, to.thread, " ".join(asked)):
            raise SagentError("That quotes what the owner said in private.", "Leave it out.")

    def members(self) -> set[str]:
        return {message.member for message in self._store.messages.unanswered("read") if message.member}

    def _is_quote(self, text: str, thread: str, public: str) -> bool:
        private = [*said_in_private(self._store, with_messages=True), *private_results(self._store)]
        return quote_finder(self._store, private, [thread], public)(text)
