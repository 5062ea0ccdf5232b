"""A message, and where it came from."""

from dataclasses import dataclass, field
from typing import Literal

from sagent.records.times import now

OUTSIDE = "outside"  # after the owner of a text that a stranger may have written or steered


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a person typed something."""

    folder: str
    repo: str | None
    shell: dict[str, str]  # the variables that find their toolchains; never a secret


@dataclass(frozen=True, slots=True, kw_only=True)
class Outside:
    """Of a message that nobody addressed to the agent. Anyone may have written it."""

    source: str
    author: str = ""
    is_person: bool = False
    opens_thread: bool = True
    filtered: str = ""  # which monitors' filters stopped it, and why
    kept: bool = False  # it started a task, so it is never reclaimed


@dataclass(frozen=True, slots=True)
class Sender:
    """A paired device, or a webhook."""

    id: str
    name: str
    role: Literal["owner", "member", "hook"]
    origin: Origin  # where it was paired, which is where its messages count as typed
    created: str = field(default_factory=now)


@dataclass(frozen=True, slots=True)
class Remote:
    """Where the reply to a device's request goes."""

    device: str
    name: str
    request: str


@dataclass(frozen=True, slots=True)
class Place:
    """A thread in a channel, as its service names it; and there, one person's post."""

    channel: str
    thread: str
    post: str = ""
    author: str = ""  # a member's name
    is_direct: bool = False
    is_chat: bool = False

    @property
    def key(self) -> str:
        return f"channel {self.channel} {self.thread}"

    def __str__(self) -> str:
        return (
            f"a {'direct message' if self.is_direct else 'thread'} on {self.channel}"
            if self.is_chat
            else f"{self.channel}#{self.thread}"
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    id: str = ""
    sender: Literal["owner", "member", "sagent", "outside"]
    text: str
    at: str = field(default_factory=now)
    thread: str
    origin: Origin | None = None
    outside: Outside | None = None
    remote: Remote | None = None
    place: Place | None = None
    guest: str | None = None  # a program that is served on this machine
    attachments: tuple[str, ...] = ()
    context: str = ""  # what members had said in its thread
    passed_to: tuple[str, ...] = ()  # the tasks that follow its thread, and got it in the Router's stead
    returned: str = ""  # why it is the Router's after all
    status: Literal["pending", "read", "answered"] = "pending"
    reply: str | None = None  # the id of the message that answers this one
    failed: bool = False  # this reply says why there is no real one
    is_parked: bool = False  # its sender has been told that it must wait
    by_code: bool = False  # it named its task, so the Router was not asked
    resumes: int = 0

    @property
    def via(self) -> str | None:
        """The device or the account that sent it."""
        return self.place.author if self.place else self.remote.name if self.remote else self.guest

    @property
    def member(self) -> str | None:
        return self.via if self.sender == "member" else None

    @property
    def is_private(self) -> bool:
        return self.sender == "owner" and (self.place is None or self.place.is_direct)

    @property
    def is_shared(self) -> bool:
        """Someone besides the owner reads what it is answered."""
        return self.sender in ("owner", "member") and not self.is_private

    @property
    def words(self) -> str:
        return f"{self.text}\n\n[earlier in its thread]\n{self.context}" if self.context else self.text

    @property
    def owner(self) -> str:
        """A reply may speak of any repository, so no Worker sees one."""
        return {"sagent": "replies", "outside": f"{self.thread} {OUTSIDE}"}.get(self.sender, self.thread)
