"""One SQLite file, which is both the truth and the queue. All SQL lives in this package."""

from pathlib import Path

from sagent.records.feed import FeedItem
from sagent.records.grants import Secret
from sagent.records.memory import Note
from sagent.records.servers import Server
from sagent.records.tasks import Task
from sagent.records.watchers import Monitor, Schedule
from sagent.store.audit import Audit
from sagent.store.checkpoints import Checkpoints
from sagent.store.database import Database
from sagent.store.events import Events
from sagent.store.feed import Feed
from sagent.store.grants import Grants
from sagent.store.index import Index
from sagent.store.letters import Letters
from sagent.store.machines import Machines
from sagent.store.messages import Messages
from sagent.store.notes import Notes
from sagent.store.pages import Pages
from sagent.store.relaying import Relaying
from sagent.store.repos import Repos
from sagent.store.scoped import Scoped
from sagent.store.spills import Spills
from sagent.store.tasks import Tasks
from sagent.store.team import Channels, Members, Outbox, Subscriptions
from sagent.store.transcripts import Transcript
from sagent.store.usage import Ledger
from sagent.store.watching import Monitors, Schedules


class Store(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.index = Index(self)
        self.pages = Pages(self, self.index)
        self.relaying = Relaying(self)
        self.channels, self.members = Channels(self), Members(self)
        self.subscriptions, self.outbox = Subscriptions(self), Outbox(self)
        self.messages = Messages(self, self.pages, self.relaying, self.outbox)
        self.tasks = Tasks(self, self.pages, Task)
        self.feed = Feed(self, self.pages, FeedItem)
        self.notes = Notes(self, self.pages, Note)
        self.spills = Spills(self, self.pages)
        self.schedules = Schedules(self, Schedule)
        self.monitors = Monitors(self, Monitor)
        self.usage = Ledger(self)
        self.events = Events(self)
        self.letters = Letters(self)
        self.grants = Grants(self)
        self.secrets, self.servers = Scoped(self, "secrets", Secret), Scoped(self, "servers", Server)
        self.audit = Audit(self)
        self.checkpoints = Checkpoints(self)
        self.repos, self.machines = Repos(self), Machines(self)

    def transcript(self, name: str) -> Transcript:
        return Transcript(self, name)
