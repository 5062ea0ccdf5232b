"""A task, and all that its record holds."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from sagent.records.messages import Origin, Place
from sagent.records.times import now


class State(StrEnum):
    QUEUED = "queued"
    WORKING = "working"
    WAITING = "waiting"
    READY = "ready"
    UNPROVEN = "unproven"
    MERGED = "merged"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    DROPPED = "dropped"

    @property
    def under_way(self) -> bool:
        return self in (State.QUEUED, State.WORKING, State.WAITING)

    @property
    def is_open(self) -> bool:
        return self not in (State.MERGED, State.DROPPED, State.DONE)

    def may_become(self, other: State) -> bool:
        """Only a person's act takes up a finished task again. A merged one can only be undone."""
        if self in (State.MERGED, State.DROPPED):
            return other in (self, State.DROPPED)
        return self.under_way or other in (State.QUEUED, State.WORKING, State.DROPPED)


class Phase(StrEnum):
    """What the daemon owes a task next. Every phase can be run again from its start."""

    WORK = "work"
    PROVE = "prove"
    MERGE = "merge"
    LAND = "land"
    SAVE = "save"
    RELEASE = "release"


@dataclass(frozen=True, slots=True)
class Command:
    command: str
    chosen_by: Literal["person", "repository", "worker"]
    folder: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckRun:
    command: str
    chosen_by: Literal["person", "repository", "worker"]
    commit: str
    exit_code: int
    output: str


@dataclass(frozen=True, slots=True)
class Report:
    outcome: Literal["done", "blocked", "nothing"]
    summary: str
    repro: str | None = None
    findings: str | None = None
    files: tuple[str, ...] = ()
    id: str = ""


@dataclass(frozen=True, slots=True)
class Changes:
    files: int = 0
    added: int = 0
    removed: int = 0
    tests: tuple[str, ...] = ()  # the changes to tests and their configuration, such as "deleted tests/test_a.py"
    diff: str = ""  # its id


@dataclass(frozen=True, slots=True)
class Review:
    diff: str  # the id of the one that was read
    problems: tuple[str, ...] = ()
    failure: str = ""  # why there is no verdict
    is_earlier: bool = False  # than the latest follow-up, so it holds only for the same diff


@dataclass(frozen=True, slots=True)
class Checkpoint:
    position: int  # the length of the transcript then
    base: str
    tree: str
    commit: str  # one that reaches that tree


@dataclass(frozen=True, slots=True, kw_only=True)
class Pull:
    """A task's pull request. One that is `left` stays open, and is no longer looked after."""

    state: Literal["opening", "open", "merged", "closed", "left"] = "opening"
    place: Place
    number: int = 0
    url: str = ""
    branch: str
    base: str
    allowed_by: str
    public: str  # the summary that it was opened with
    unpushed: int = 0  # commits of the owner's base that the forge lacked, and that went along
    head: str = ""  # of its branch on the forge
    pushing: str = ""  # what that is about to be
    commit: str = ""  # the task's own, which that head shows
    diff: str = ""  # that commit's
    told: str = ""  # the last report that it has been told of
    incoming: tuple[str, str] | None = None  # a head and a tip of the base, to be brought into the task
    accepted: str = ""  # a head that someone else pushed, and that the owner has let in
    brought_in: int = 0  # the length of the task's transcript when it last took others' work in
    followed_at: float = 0  # when the base was last merged in
    given_up: str = ""  # a head whose failed checks the owner has been told of
    rounds: int = 0  # since the owner's last word

    @property
    def is_open(self) -> bool:
        return self.state in ("opening", "open")


@dataclass(frozen=True, slots=True)
class Spent:
    steps: int = 0
    tokens: int = 0
    seconds: float = 0
    usd: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    id: str = ""
    title: str
    origin: Origin
    state: State = State.QUEUED
    phase: Phase | None = Phase.WORK
    created: str = field(default_factory=now)
    updated: str = field(default_factory=now)

    read_only: bool = False
    uncommitted: bool = False
    follows: str | None = None
    after: str | None = None  # it starts from that task's result
    has_begun: bool = False  # from that result
    request: str | None = None  # the message that asked for it
    threads: tuple[str, ...] = ()  # of that message, and of those that followed it up
    told_by: str | None = None  # the last message from afar that steered it
    related: tuple[str, ...] = ()  # the tasks whose reports it was given
    model: str = ""  # in place of the Workers' usual one
    agent: str = ""  # an outside one, in place of sagent's own Worker: a preset or a command
    attachments: tuple[str, ...] = ()
    on: str = ""  # a machine, a label or "here"; empty if anywhere will do
    machine: str = ""  # where its workspace is, or last was; empty for the daemon's own
    member: str | None = None  # the colleague who asked for it, and who gets its result
    is_shared: bool = False  # its results go where others read them
    steered_by: str | None = None  # a member has had a say in the owner's task
    open_to: tuple[str, ...] = ()  # the members whom the owner has let
    pull: Pull | None = None
    stopped_by: str | None = None  # a member, who may then let it go on
    stopped_at: str | None = None  # nothing that was said before that resumes it
    schedule: str | None = None
    monitor: str | None = None  # a stranger's words may have started it, so it is confined for good
    max_lines: int = 0  # its monitor's
    silent: bool = False  # nobody asked for it, and nobody has been told of it
    check: Command | None = None
    setup: Command | None = None

    base: str | None = None  # a branch; None when HEAD was detached
    base_commit: str | None = None
    dirty: bool = False  # the checkout had edits that the task does not see
    branch: str | None = None
    worktree: str | None = None
    unconfined: bool = False  # some of it ran with the sandbox off
    set_up_with: str = ""  # the set-up command that has succeeded in the worktree
    restore: str | None = None  # a tree that the worktree must be put back to before anything else runs in it

    spent: Spent = Spent()  # since a person last gave it the go-ahead
    tokens: int = 0  # in all
    usd: float | None = None  # in all; None while no price is known
    resumes: int = 0
    failures: int = 0
    report: Report | None = None
    earlier_report: Report | None = None  # it stands if a follow-up needs nothing
    workers_check: str = ""  # the last one that it named: leaving it out of a report does not make it go away
    written: tuple[str, ...] = ()  # the paths that it wrote with its tools
    warned: bool = False  # of work that its commit lacks

    summary: str | None = None
    commit: str | None = None
    made: tuple[str, ...] = ()  # sagent's latest commits for it: after a crash the branch may be at any of them
    changes: Changes = Changes()
    checks: tuple[CheckRun, ...] = ()
    base_check: CheckRun | None = None  # set when the check fails on the base too
    reproduced: CheckRun | None = None  # its reproduction failing on the base; it passed on the fix
    conflicts: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what the person should know beside the summary
    obstacles: tuple[str, ...] = ()  # what the sandbox blocked, and what would allow it

    review: Review | None = None
    clashes: dict[str, list[str]] = field(default_factory=dict)  # the files in which it conflicts, by with what

    verdicts: tuple[str, ...] = ()  # the Watchdog's latest
    is_nudged: bool = False
    last_good: int = 0  # the position in its transcript up to which it was getting somewhere
    starts_afresh: bool = False  # its Worker is to get a new window, and the files of `last_good`
    catches_up: bool = False  # it is to be moved to today's base first
    was_rewound: bool = False  # so its checkpoints hold work that is nowhere else
    approved: str = ""  # a command that may be run outside the sandbox, once
    taken_at: str | None = None  # the person has its worktree, which held this tree

    offers_check: bool = False  # its result offers the Worker's check as the repository's

    merging_from: State | None = None  # the state to return to if a merge is refused
    lands_unchecked: bool = False  # that merge is of work that has not passed, by the person's wish
    refusal: tuple[str, str] | None = None  # why the last merge was, and the fix

    @property
    def repo(self) -> str | None:
        return self.origin.repo

    @property
    def site(self) -> str:
        """Where it must run next."""
        return (self.machine or "here") if self.worktree or self.state is State.WORKING else self.on

    @property
    def trusted_title(self) -> str:
        """For wherever the Router may read it."""
        return f"a fix from the monitor {self.monitor}" if self.monitor else self.title

    @property
    def is_the_owners(self) -> bool:
        """Only then does it get their files, variables and ports, or go without the sandbox."""
        return not (self.monitor or self.member)

    @property
    def is_the_owners_alone(self) -> bool:
        """Only then do their standing grants apply."""
        return self.is_the_owners and not self.steered_by

    @property
    def is_in_review(self) -> bool:
        return bool(self.pull and self.pull.state == "open")

    @property
    def may_be_pushed(self) -> bool:
        """Unasked, to its pull request: a check has passed, or its change is the same as before."""
        is_proven = self.checks or (self.pull and self.pull.diff == self.changes.diff)
        return self.state is State.READY and self.is_in_review and bool(is_proven)

    @property
    def is_on_trial(self) -> bool:
        """It is dropped without a word, unless it proves itself."""
        return bool(self.monitor) and self.silent

    @property
    def must_pass_to_land(self) -> bool:
        return self.merging_from in (State.READY, State.UNPROVEN) and not self.lands_unchecked

    @property
    def is_between_bases(self) -> bool:
        """A merge has begun to move it to a new base, so its result no longer describes it."""
        stale = any(check.commit != self.commit for check in self.checks)
        return self.restore is not None or (stale and self.must_pass_to_land)


@dataclass(frozen=True, slots=True)
class Letter:
    """Something for a Worker to read at its next step."""

    id: int
    kind: Literal["brief", "steer", "news"]
    text: str
    at: str


@dataclass(frozen=True, slots=True)
class Tally:
    """What some model calls came to."""

    calls: int = 0
    input: int = 0
    cached: int = 0
    output: int = 0
    repeated: int = 0  # the input that a cache could have served
    unpriced: int = 0  # the tokens that `usd` leaves out
    usd: float = 0
