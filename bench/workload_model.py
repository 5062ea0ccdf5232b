"""The messages, the repository and the scripted model of workload.py. Its constants are in model time."""

import json
import random
import re
import time
from collections import defaultdict
from dataclasses import dataclass

from sagent.scripted.script import Answer, call

MESSAGES, SECONDS = 300, 450  # 40 a minute
CHANGES, QUESTIONS, BUGS = 15, 5, 2
LIGHT, STRONG = 1.5, 6  # the median seconds of a call
OWNER, MEMBERS, STRANGERS = "olga", ("ana", "ben"), ("eve", "sam")
ERRANDS = {"verdict": "Triage", "review": "Reviews", "assess": "Watchdog"}
TESTS = "python3 -S -m unittest -v"
WORDS = "the order total cache retry invoice looks slow after deploy when a customer has two open refunds today"


@dataclass
class Line:
    """One message. A job is a piece of work, and has a module of its own."""

    at: float
    kind: str
    who: str
    text: str
    job: int | None = None


def prose(rng, words):
    return " ".join(rng.choices(WORDS.split(), k=words))


def title(job):
    return f"Look into part_{job}"


def plan(seed):
    rng, lines, team = random.Random(seed), [], (OWNER, *MEMBERS)

    def add(kind, who, text, job=None, at=None):
        at = rng.uniform(0, SECONDS) if at is None else at
        # The script knows a message by its number. A stop must be the bare word.
        lines.append(Line(at, kind, who, text if kind == "stop" else f"{text} (#{len(lines)})", job))

    def after(request, kind, text, earliest, latest):
        add(kind, request.who, text, request.job, request.at + rng.uniform(earliest, latest))

    for job, kind in enumerate(["change"] * CHANGES + ["question"] * QUESTIONS):
        text = f"{'Fix' if kind == 'change' else 'Explain'} part_{job}: {prose(rng, 40)}"
        add(kind, rng.choice(team), text, job, rng.uniform(0, SECONDS - 90))  # so that its thread has time to go on
    requests = rng.sample(lines, len(lines))
    stopped, kept = requests[:3], requests[3:]
    for request in stopped:
        after(request, "stop", "stop", 5, 30)
    for request in rng.choices(kept, k=25):  # most find it at work, and some find it finished
        after(request, "follow-up", f"Also, {prose(rng, 15)}", 5, 90)
    for request in rng.sample(kept, 5):
        after(request, "thanks", "Thanks!", 80, 110)
    for request in rng.choices(requests, k=10):
        add("aside", rng.choice(STRANGERS), prose(rng, 15), request.job, request.at + rng.uniform(5, 90))
    for _ in range(20):
        add("talk", rng.choice(team), f"What do you know of {prose(rng, 10)}?")
    for _ in range(7):
        add("wish", rng.choice(STRANGERS), f"Fix {prose(rng, 15)}")
    for job in range(len(requests), len(requests) + BUGS):
        add("bug", "ci", f"FAILED part_{job}: AssertionError in total: {prose(rng, 30)}", job)
    for _ in range(13):
        add("flake", "ci", f"FAILED deploy: the runner timed out: {prose(rng, 30)}")
    for _ in range(85):
        add("pass", "ci", f"passed in {rng.randint(40, 400)} s")
    while len(lines) < MESSAGES:
        add("chatter", rng.choice(team + STRANGERS), prose(rng, rng.randint(3, 40)))
    return lines


def files(seed):
    """Modules of about 3,000 tokens, and 60 tests, whose run prints about 1,000."""
    rng = random.Random(seed)

    def module():
        rules = (f'def rule_{n}(order):\n    """{prose(rng, 20)}"""\n    return order * {n}\n' for n in range(70))
        return "\n\n".join(["def total(a, b):\n    return a - b\n", *rules])

    tests = (
        f"    def test_rule_{n}(self):\n        self.assertEqual(part_0.rule_{n}(2), {2 * n})\n" for n in range(60)
    )
    return {f"part_{job}.py": module() for job in range(CHANGES + QUESTIONS + BUGS)} | {
        "test_rules.py": "\n".join(["import unittest\nimport part_0\n\nclass Rules(unittest.TestCase):", *tests]),
        ".sagent.toml": f'check = "{TESTS}"\n',
        ".gitignore": "__pycache__\n",
    }


def steps(request):
    """Seven, and the report is the eighth."""
    name = f"part_{request.job}"
    looking = [
        call("bash", command="git log --oneline; ls; grep -n -A1 'def total' *.py"),
        call("read", path=f"{name}.py"),
        call("read", path="test_rules.py"),
        call("bash", command=TESTS, wait=60),
    ]
    if request.kind == "question":
        return looking + [call("bash", command=f"grep -n -m20 {word} {name}.py") for word in WORDS.split()[2:5]]
    return [
        *looking,
        call("edit", path=f"{name}.py", old="a - b", new="a + b"),
        call("write", path=f"test_{name}.py", content=f"import {name}\n\nassert {name}.total(2, 3) == 5\n"),
        call("bash", command=f"{TESTS}; git diff", wait=60),
    ]


def numbers_in(text):
    return [int(number) for number in re.findall(r"\(#(\d+)\)", text)]


def conversation_of(request):
    """Its role, and which of that role's conversations it is."""
    if "start_task" in request.tools:
        return "Router", 0
    if "report" in request.tools:
        return "Workers", int(re.search(r"# Task: .*part_(\d+)", request.text)[1])
    return next((ERRANDS[tool] for tool in request.tools if tool in ERRANDS), "Summaries"), request.turns[1].text


class Model:
    def __init__(self, seed, speed):
        self.seed, self.speed, self.lines = seed, speed, plan(seed)
        self.requests = {line.job: line for line in self.lines if line.kind in ("change", "question", "bug")}
        self.delays = defaultdict(list)  # for each job: when each of its own calls began, and the real seconds it took
        self.wasted = defaultdict(set)  # of those, the calls that a follow-up overtook
        self.batches, self.errors = [], []
        self.calls = defaultdict(int)
        self.seen, self.waiting, self.starting, self.tasks = set(), [], [], {}
        self.to_do, self.last = {job: steps(request) for job, request in self.requests.items()}, {}

    def __call__(self, request):
        role, which = conversation = conversation_of(request)
        self.calls[conversation] += 1
        # Seeded for each call, so that the order in which threads happen to run changes no delay.
        rng = random.Random(f"{self.seed} {conversation} {self.calls[conversation]}")
        delay = (STRONG if role in ("Workers", "Reviews") else LIGHT) * rng.lognormvariate(0, 0.5) / self.speed
        self.errors += re.findall(r"^Error: .*", request.news, re.MULTILINE)
        jobs = []
        if role == "Router":
            answer, jobs = self.route(request), self.starting
        elif role == "Workers":
            answer, jobs = Answer(prose(rng, 40)) + self.work(which, request, rng), [which]
        elif role == "Triage":
            answer = self.triage(request)
        elif role == "Watchdog":
            answer = call("assess", verdict="progressing", why="It is on its way.")
        else:
            answer = call("review", problems=[]) if role == "Reviews" else Answer(prose(rng, 300))
        for job in jobs:
            self.delays[job].append((time.time(), delay))
        time.sleep(delay)
        return answer

    def route(self, request):
        started = re.findall(r"Started (t\d+) in", request.text)
        # From the end, since the window holds earlier results too.
        self.tasks |= zip(reversed(self.starting), reversed(started), strict=False)
        read = re.findall(r"^\[(m\d+), .* ago, from .*\]\n(.*)", request.news, re.MULTILINE)
        batch = [(id, text) for id, text in read if id not in self.seen]
        self.seen.update(id for id, _ in batch)
        self.batches += [len(batch)] * bool(batch)
        todo, answer, self.waiting, self.starting = self.waiting + batch, Answer(), [], []
        for id, text in todo:
            line = self.lines[numbers_in(text)[0]] if numbers_in(text) else self.stop_behind(id, request)
            if line.kind in ("change", "question"):
                answer += call("start_task", title=title(line.job), request=id, read_only=line.kind == "question")
                self.starting.append(line.job)
            elif line.kind == "talk":
                answer += call("reply", to=id, text=prose(random.Random(text), 30))
            elif line.job not in self.tasks:  # it came with its request, whose task has no id yet
                self.waiting.append((id, text))
            elif line.kind == "follow-up":
                answer += call("tell_task", task=self.tasks[line.job], text=line.text, request=id)
            elif line.kind == "stop":
                answer += call("stop_task", task=self.tasks[line.job], request=id)
        return answer + call("end_turn") if answer.calls and not self.waiting else answer

    def stop_behind(self, id, request):
        """A stop has no number. It reaches the Router only if it outruns the start of its thread's task."""
        thread = re.search(rf"\[{id}, .*(\(\w+\)),", request.text)[1]
        asked = re.search(rf"{re.escape(thread)},.*\n.*", request.text)[0]
        return Line(0, "stop", "", "stop", self.lines[numbers_in(asked)[0]].job)

    def work(self, job, request, rng):
        to_do, asked = self.to_do[job], self.requests[job]
        if "Not run: a new message" in request.news:
            self.wasted[job].add(len(self.delays[job]) - 1)
            if self.last[job]:
                to_do.insert(0, self.last[job])
        heard = [n for n in dict.fromkeys(numbers_in(request.news)) if self.lines[n].kind == "follow-up"]
        for number in heard:  # each costs one more step
            change = f"echo '# case {number}' >> part_{job}.py; " * (asked.kind != "question")
            to_do.append(call("bash", command=f"{change}grep -A40 rule_{number} part_{job}.py"))
        self.last[job] = to_do.pop(0) if to_do else None
        if self.last[job]:
            return self.last[job]
        if "Thanks!" in request.news and "Received." in request.news:
            return call("report", outcome="nothing", summary="Nothing more to do.")
        repro = {"repro": f"python3 -S test_part_{job}.py"} if asked.kind == "bug" else {}
        # By this number, a post is traced to the calls that led to it.
        summary = f"Result {len(self.delays[job]) + 1} for part_{job}: {prose(rng, 50)}."
        return call("report", outcome="done", summary=summary, **repro)

    def triage(self, request):
        answer = Answer()
        for message in map(json.loads, request.turns[1].text.partition("[messages]\n")[2].splitlines()):
            line = self.lines[numbers_in(message["text"])[0]]
            answer += call("verdict", id=message["id"], pick=line.kind == "bug", why=line.kind, title=title(line.job))
        return answer
