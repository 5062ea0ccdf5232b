"""What each channel's transport provides."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from sagent.errors import SagentError
from sagent.extras import load_extra
from sagent.records.channels import Account, Channel, Post
from sagent.records.messages import Place

_MOST_FAULTS = 5


class ChannelError(SagentError):
    """The service cannot be used just now. It is tried again, after `wait` seconds if it has named a time."""

    def __init__(self, cause: str, fix: str = "Try again later.", wait: float = 0) -> None:
        super().__init__(cause, fix)
        self.wait = wait


class Unauthorised(ChannelError):
    """Only the owner can mend it."""


class ServerFault(ChannelError):
    """It may be this very request that the service cannot handle."""


class Rejected(ChannelError):
    """This request will never be accepted, though others may."""


class Skipping:
    """One thread that cannot be read must not keep a channel from all the others."""

    def __init__(self) -> None:
        self._faults = Counter[object]()

    @contextmanager
    def if_unreadable(self, thread: object) -> Iterator[None]:
        try:
            yield
        except Rejected:  # it is gone, or closed to us
            pass
        except ServerFault:
            self._faults[thread] += 1
            if self._faults[thread] < _MOST_FAULTS:
                raise
        else:
            del self._faults[thread]


@dataclass(frozen=True)
class Batch:
    posts: Sequence[Post] = ()
    cursor: str = ""  # from which to go on, once these are stored
    is_last: bool = True  # no more is known to be waiting


@dataclass(frozen=True)
class Setting:
    channel: Channel
    tokens: Sequence[str]
    env: Mapping[str, str]  # for the person's proxy and certificates
    poll_seconds: Callable[[], float]
    followed: Callable[[], Sequence[str]] = list  # the threads that tasks follow
    is_monitored: Callable[[], bool] = lambda: True
    bell: asyncio.Event = field(default_factory=asyncio.Event)  # rung when there is known to be news


class Transport(Protocol):
    longest: int  # characters in one post
    spacing: float  # seconds between two

    async def examine(self) -> Channel:
        """Try the tokens, and fill in what the service knows."""

    async def account(self, name: str) -> Account: ...

    async def direct(self, account: Account) -> str | None:
        """The thread of direct messages with someone, where there are any."""

    def listen(self, cursor: str) -> AsyncGenerator[Batch]:
        """What came since the cursor, then what comes. The service is told of a batch when the next is asked for."""

    async def history(self, place: Place) -> list[Post]:
        """How a thread began, and the latest in it, oldest first."""

    async def download(self, url: str) -> bytes: ...

    def harmless(self, markdown: str) -> str:
        """As the service writes it, and pinging nobody."""

    async def send(self, place: Place, text: str) -> str:
        """One try, never repeated. Returns the post's id."""

    async def revise(self, post: str, text: str) -> None:
        """A direct message of its own, by its id."""

    async def acknowledge(self, place: Place) -> None: ...

    async def aclose(self) -> None: ...


async def transport_for(setting: Setting) -> Transport:
    kind = setting.channel.kind
    try:
        module = await asyncio.to_thread(load_extra, f"sagent.channels.{kind}", kind)
    except SagentError as error:
        raise Unauthorised(error.cause, error.fix) from None
    transport: Transport = module.connect(setting)
    return transport
