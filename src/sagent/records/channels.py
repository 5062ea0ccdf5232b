"""The records of where a team works: channels, their members, and posts in either direction."""

from dataclasses import dataclass, field
from typing import Literal

from sagent.records.messages import Origin, Place
from sagent.records.times import now

Kind = Literal["github", "gitea", "slack", "discord"]
FORGES = ("github", "gitea")


@dataclass(frozen=True, slots=True)
class Account:
    id: str  # the service's own, which outlasts a change of name
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Channel:
    name: str
    kind: Kind
    url: str
    origin: Origin  # where it was added
    project: str = ""  # OWNER/NAME, on a forge
    base: str = ""  # that project's default branch
    me: Account = Account("", "")
    site: str = ""  # within which accounts' ids are unique
    mark: str = ""  # signs its posts, which may be under the owner's own name
    since: str = field(default_factory=now)  # nothing older is read
    cursor: str = ""

    @property
    def is_forge(self) -> bool:
        return self.kind in FORGES

    @property
    def vault_name(self) -> str:
        return f"channel {self.name}"

    def place(self, thread: str, post: str = "", author: str = "", is_direct: bool = False) -> Place:
        return Place(self.name, thread, post, author, is_direct, is_chat=not self.is_forge)


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    name: str  # such as slack:ana
    site: str
    id: str
    is_owner: bool = False
    origins: tuple[Origin, ...] = ()  # of the repositories that are shared with them
    direct: Place | None = None  # where the owner is told of what needs them


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    url: str
    is_text: bool
    size: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Post:
    """Something that was said or done in a channel."""

    id: str  # the same by whichever way it comes
    thread: str
    at: str
    author: str
    author_id: str
    text: str
    source: str  # as monitors know it
    is_bot: bool = False
    is_own: bool = False
    is_addressed: bool = False
    is_direct: bool = False
    opens_thread: bool = False
    is_pull: bool = False  # it is a pull request's own text
    asks_nothing: bool = False  # an approving review, say
    files: tuple[Attachment, ...] = ()
    context: str = ""  # what members said before it

    @property
    def key(self) -> str:
        """It counts once more if an edit makes it a mention."""
        return f"{self.id} {'@' if self.is_addressed else ''}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Outgoing:
    place: Place
    text: str  # empty: a reaction to the place's post
    task: str | None = None
    revises: bool = False  # it takes the place of its task's last such post there, if nobody has answered that
    parts_sent: int = 0
    begun: str = ""  # when the next part was last tried, if it may have got there
    failures: int = 0


@dataclass(frozen=True, slots=True)
class Arrival:
    """A post from a channel; or a request that came through the relay, and has been verified."""

    sender: str
    request: str
    at: str
    method: str
    params: dict[str, str | bool]
    post: Post | None = None
