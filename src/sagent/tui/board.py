"""What the screens know: the tasks and the open feed, kept current from the daemon's events."""

from collections import Counter

from sagent.plain.watching import monitor_text, schedule_text
from sagent.protocol import Json

_ORDER = ("waiting", "ready", "unproven", "failed", "working", "queued", "stopped")


class Board:
    def __init__(self, opening: Json) -> None:
        self.feed: dict[str, Json] = {item["id"]: item for item in opening["feed"]}
        self.tasks: dict[str, Json] = {}
        self.watchers: dict[str, Json] = {}  # schedules and monitors, by ids such as schedule:nightly
        self.channels: list[Json] = opening["channels"]
        self.machines: list[Json] = opening["machines"]
        self.relay: Json | None = opening["relay"]
        self.is_paused: bool = opening["paused"]
        self.today: Json = opening["today"]  # what the calls came to
        self.trouble = ""  # why the daemon cannot be reached
        self.learn(opening["tasks"])
        self.learn([event["record"] for event in opening["conversation"] if event["kind"] == "task"])

    def learn(self, tasks: list[Json]) -> None:
        """Events are newer than any listing, so only unknown tasks are taken."""
        for task in tasks:
            self.tasks.setdefault(task["id"], task)

    def learn_watchers(self, views: list[Json]) -> None:
        for view in views:
            id, tell = f"{view['kind']}:{view['name']}", schedule_text if view["kind"] == "schedule" else monitor_text
            self.watchers[id] = view | {"id": id, "text": tell(view)}

    def apply(self, event: Json) -> None:
        record = event.get("record", {})
        if event["kind"] == "task":
            self.tasks[record["id"]] = record
        elif event["kind"] == "feed" and record["answer"] is None:
            self.feed[record["id"]] = record
        elif event["kind"] == "feed":
            self.feed.pop(record["id"], None)
        elif event["kind"] == "watcher":
            self.watchers.pop(record["id"], None)
            self.learn_watchers([event["view"]] if event["view"] else [])
        elif event["kind"] == "channels":
            self.channels = event["views"]
        elif event["kind"] == "machines":
            self.machines = event["views"]
        elif event["kind"] == "relay":
            self.relay = event["view"]
        elif event["kind"] == "paused":
            self.is_paused = event["paused"]
        elif event["kind"] == "spent":
            self.today = event["today"]
        elif event["kind"] in ("connected", "disconnected"):
            self.trouble = event.get("why", "")

    def subject(self, id: str) -> tuple[Json | None, Json | None]:
        """The task and the open feed item that any id stands for. A schedule or monitor passes for an item."""
        if id in self.watchers:
            return None, self.watchers[id]
        if item := self.feed.get(id):
            return self.tasks.get(item["task"] or ""), item
        task = self.tasks.get(id)
        awaited = (self.feed[item] for item in (task["waits"] if task else ()) if item in self.feed)
        return task, next((item for item in self.feed.values() if item["task"] == id), next(awaited, None))

    def needs(self) -> list[Json]:
        """What blocks work comes before what is only finished."""
        return sorted(self.feed.values(), key=lambda item: item["kind"] == "result")

    def ordered(self, words: str = "") -> list[Json]:
        def matches(task: Json) -> bool:
            known = f"{task['id']} {task['state']} {task['repo_name']} {task['machine'] or ''} {task['title']}".lower()
            return all(word in known for word in words.lower().split())

        rank = {state: position for position, state in enumerate(_ORDER)}
        return sorted(
            filter(matches, self.tasks.values()), key=lambda t: (rank.get(t["state"], len(rank)), -int(t["id"][1:]))
        )

    def counts(self) -> Counter[str]:
        return Counter(task["state"] for task in self.tasks.values())
