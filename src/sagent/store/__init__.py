"""One SQLite file, which is both the truth and the queue. All SQL lives in this package."""

from pathlib import Path

from sagent.records import FeedItem, Message, Task
from sagent.store.database import Database
from sagent.store.events import Events
from sagent.store.feed import Feed
from sagent.store.grants import Grants
from sagent.store.letters import Letters
from sagent.store.messages import Messages
from sagent.store.repos import Repos
from sagent.store.tasks import Tasks
from sagent.store.transcripts import Transcript


class Store(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.messages = Messages(self, Message)
        self.tasks = Tasks(self, Task)
        self.feed = Feed(self, FeedItem)
        self.events = Events(self)
        self.letters = Letters(self)
        self.grants = Grants(self)
        self.repos = Repos(self)

    def transcript(self, name: str) -> Transcript:
        return Transcript(self, name)
