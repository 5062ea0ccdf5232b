"""Messages to the Router."""

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.protocol import Json


async def send(call: Call, text: str, wait: bool = True, attach: list[str] | None = None) -> Json:
    await call.take_in(text)
    if not text.strip():
        raise SagentError("The message is empty.", "Say what you would like.")
    message = call.daemon.router.receive(f"send:{call.key}", text, call.origin(), await call.attach(attach))
    if not wait:
        return {"id": message.id, "reply": None}
    reply = await call.daemon.router.reply_to(message.id)
    if reply.failed:
        cause, _, fix = reply.text.rpartition("\n")
        raise SagentError(cause, fix)
    return {"id": message.id, "reply": reply.text, "reply_id": reply.id}
