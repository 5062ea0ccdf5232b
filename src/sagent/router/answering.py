"""What each sender is told when the Router's turn ends, fails or must wait. Only the owner gets its plain text."""

from sagent.llm.failures import Outage
from sagent.records.messages import Message
from sagent.store import Store


def answer(store: Store, text: str, failed: bool) -> Message:
    """Store the plain text, and close the turn's messages. One that it is not for gets its thread's last `reply`."""
    messages = store.messages
    with store.transaction():
        read = messages.unanswered("read") or messages.unanswered("pending", 1)
        replies = {message.thread: messages.get(message.reply) for message in read if message.reply}
        plain = Message(sender="sagent", text=text, thread=_shown_in(store, read), status="answered", failed=failed)
        plain = messages.add(f"reply:{read[-1].id}", plain)
        for message in read:
            reply = plain if text and message.sender == "owner" else replies.get(message.thread, plain)
            if not message.reply:
                _send(store, message, reply, plain, failed)
            messages.mark(message.id, status="answered", reply=message.reply or reply.id)
        return plain


def receipt(store: Store, message: Message, failed: bool) -> str:
    if failed:
        return "sagent could not answer this.\nIts owner has been told why."
    return "Received." + "".join(f" Started {task.id}: {task.title}." for task in store.tasks.asked_for_by(message.id))


def tell_of_outage(store: Store, outage: Outage) -> None:
    """Once for each message from a device, and once for each thread of a channel."""
    pending = store.messages.unanswered("pending", 100)
    told = {message.thread for message in pending if message.is_parked}
    with store.transaction():
        for message in (*store.messages.unanswered("read"), *pending):
            why = outage.cause if message.is_private else "Its model cannot be used just now."
            if message.remote and not message.is_parked:
                store.relaying.post(message.remote, parked=why)
            if message.place and not message.is_parked and message.thread not in told:
                told.add(message.thread)
                store.outbox.add(message.place, f"sagent must wait, and has kept your message. {why}")
            store.messages.mark(message.id, resumes=0, is_parked=True)


def _shown_in(store: Store, read: list[Message]) -> str:
    """The thread for the plain text: where the owner last wrote, but never a channel."""
    last = next((message for message in reversed(read) if message.sender == "owner"), read[-1])
    if not last.place:
        return last.thread
    return store.messages.thread_for(f"terminal {(last.origin and last.origin.repo) or ''}")


def _send(store: Store, message: Message, reply: Message, plain: Message, failed: bool) -> None:
    if message.place:  # nothing but `reply` reaches a channel, and its reaction was the receipt
        if failed:
            store.outbox.add(message.place, receipt(store, message, failed), f"failed {plain.id}")
    elif (message.sender == "member" and reply is plain) or not reply.text:
        store.messages.send_back(message, receipt(store, message, failed), reply.failed)
    else:
        store.messages.send_back(message, reply.text, reply.failed)
