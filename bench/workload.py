"""The published experiment, seeded, against the real daemon: .venv/bin/python bench/workload.py [SEED [SPEED]]

300 messages come at 40 a minute: chat through the local Slack, and CI lines through `emit` to a monitor. Twenty ask for
work, which takes eight steps, and one more for each follow-up. Settings are the defaults.

It runs twice. With pass-through, follow-ups are posted in their task's thread, and go straight to its Worker. sagent
has no switch for that, so in the second run they are posted as fresh mentions outside the thread, and the Router calls
`tell_task`. Such a task then owes its result to two threads, which that run's count of messages includes.

Arrivals and the model's delays both run SPEED times faster than life: 5 by default, which takes under four minutes.
The daemon, the tests and the second that it leaves between posts to Slack do not. So the times shown are the clock's,
and only SPEED 1 gives those that a person would see. A token is four bytes of a request.

A scripted model measures the system, not a model's judgement.
"""

import itertools
import json
import re
import statistics
import sys
import time
from collections import Counter, defaultdict

from overheads import ROOT, fresh_world, p95, row
from workload_model import MEMBERS, OWNER, STRANGERS, Model, conversation_of, files, numbers_in, title

from sagent.text import shared_start

sys.path.insert(0, str(ROOT / "tests"))

from harness import poll
from outside import slack as stand_in

stand_in.PEOPLE = (OWNER, *MEMBERS, *STRANGERS)


def set_up(world, slack, seed):
    world.repo.commit(files(seed))
    tokens = f"{slack.token} {slack.app_token}".encode()
    world.run("channel", "add", "slack", "--url", slack.url, "--token-stdin", stdin=tokens)
    world.run("member", "add", f"slack:{OWNER}", "--owner")
    for member in MEMBERS:
        world.run("member", "add", f"slack:{member}")
    world.run("monitor", "add", "ci", "--source", "ci", "--match", "FAILED", "--mode", "auto")
    poll(lambda: slack.is_connected)
    world.endpoint.requests.clear()


def play(world, slack, model, passes_through):
    """Returns the chat's lines by their posts' ids, which in Slack are their times."""
    ci, start, threads, said = world.spawn("emit", "ci", "-"), time.monotonic(), {}, {}
    for line in sorted(model.lines, key=lambda line: line.at):
        time.sleep(max(0, start + line.at / model.speed - time.monotonic()))
        if line.who == "ci":
            ci.stdin.write(f"{line.text}\n".encode())
            ci.stdin.flush()
            continue
        is_moved = line.kind in ("follow-up", "thanks") and not passes_through
        if is_moved or line.kind in ("change", "question", "talk", "wish"):
            id = slack.say(line.who, f"{slack.mention} {line.text}" + f" On part_{line.job}." * is_moved)
            threads.setdefault(line.job, id)
        else:
            id = slack.say(line.who, line.text, thread=None if line.kind == "chatter" else threads[line.job])
        said[id] = line
    return said


def settle(world, slack, speed):
    """Until nothing has happened for longer than a light call and a post take."""

    def is_still():
        before = len(world.endpoint.requests), len(slack.posts)
        is_busy = any(task["state"] in ("queued", "working") for task in world.direct.call("tasks.every"))
        time.sleep(2 + 5 / speed)
        return not is_busy and before == (len(world.endpoint.requests), len(slack.posts))

    poll(is_still, 600 / speed)


def posts_by_job(posts, said):
    """A direct message names its task, and any other post is in a thread."""
    found = defaultdict(list)
    for post in posts:
        found[said[post.thread].job if post.thread else int(re.search(r"part_(\d+)", post.text)[1])].append(post)
    return found


def results_in(posts):
    """Each with how many of its task's calls led to it."""
    return [(post, int(found[1])) for post in posts if (found := re.search(r"Result (\d+) for", post.text))]


def report_times(model, said, posts):
    taken, ideal, posting = [], [], []
    for id, line in said.items():
        if line.kind in ("change", "question") and (results := results_in(posts[line.job])):
            post, count = results[0]
            calls = model.delays[line.job][:count]
            taken.append(float(post.id) - float(id))
            ideal.append(sum(delay for n, (_, delay) in enumerate(calls) if n not in model.wasted[line.job]))
            posting.append(float(post.id) - sum(calls[-1]))
    for name, values in (
        (f"Request to first result in its thread ({len(taken)} tasks)", taken),
        ("  ideal", ideal),
        ("  beyond the ideal", [one - other for one, other in zip(taken, ideal, strict=True)]),
        ("  of that, after the report: check and outbox", posting),
    ):
        row(f"{name}, p50", statistics.median(values), "s")
        row(f"{name}, p95", p95(values), "s")


def report_tokens(requests):
    """A conversation only grows, so its last request shares the most. A new one shares its role's prompt and tools."""
    calls, size, shared, breaks, last = Counter(), Counter(), Counter(), Counter(), {}
    for request in requests:
        role, _ = conversation = conversation_of(request)
        # In the order in which a provider's cache reads it.
        text = "".join(map(json.dumps, [request.body.get("tools"), *request.body["messages"]]))
        before = last.get(conversation, "")
        calls[role] += 1
        size[role] += len(text)
        shared[role] += len(shared_start([before or last.get(role, ""), text]))
        last[conversation] = last[role] = text
        breaks[role] += not text.startswith(before)
    for role in sorted(size):
        row(f"{role}: calls", calls[role], "")
        row(f"{role}: input tokens", size[role] / 4e3, "k")
        row(f"{role}: cacheable", shared[role] / size[role] * 100, "%")
        if role in ("Router", "Workers"):
            row(f"{role}: not cacheable", 100 - shared[role] / size[role] * 100, "%", 10)
            row(f"{role}: requests that do not extend the one before", breaks[role], "")
    row("Input tokens in all", size.total() / 4e6, "M", 2)


def report_messages(slack, said, posts):
    def answers_to_more(job):
        """A result in a thread where someone has asked for more since the one before."""
        asked = [float(id) for id, line in said.items() if (line.kind, line.job) == ("follow-up", job)]
        results = [float(post.id) for post, _ in results_in(posts[job]) if post.thread]
        return sum(any(last - 2 < at < then for at in asked) for last, then in itertools.pairwise(results))

    counts = {job: len(some) for job, some in posts.items() if job is not None and some}
    row("Messages to people for a task, mean", statistics.mean(counts.values()), "", 2)
    row("Messages to people for a task, most", max(counts.values()), "", 2)
    row("  less answers to later follow-ups", max(count - answers_to_more(job) for job, count in counts.items()), "", 2)
    row("Messages to people in all, with the Router's replies", len(slack.posts), "")
    row("Reactions", len(slack.reactions), "")


def report_losses(model, tasks, requests, said, posts):
    """Each thing that was asked for must have happened once."""
    states = defaultdict(list)
    for task in tasks:
        states[task["title"]].append(task["state"])
    windows = {which: r for r in requests for role, which in [conversation_of(r)] if role == "Workers"}
    heard = Counter(
        number
        for request in windows.values()
        for letter in request.text.split("## Message from the person")[1:]
        for number in set(numbers_in(letter))
    )
    times = [len(states[title(job)]) for job in model.requests]
    times += [heard[number] for number, line in enumerate(model.lines) if line.kind == "follow-up"]
    times += [sum(post.thread == id for post in posts[None]) for id, line in said.items() if line.kind == "talk"]
    stopped = {line.job for line in model.lines if line.kind == "stop"}
    for job, line in model.requests.items():
        is_told = line.kind == "bug" or results_in(posts[job])  # a monitor's result is for the feed alone
        is_over = is_told and states[title(job)] in (["ready"], ["done"])
        times.append(int(states[title(job)] == ["stopped"] if job in stopped else bool(is_over)))
    repeats = Counter((job, post.where, post.thread, n) for job in model.requests for post, n in results_in(posts[job]))
    row("Requests and follow-ups lost", times.count(0), "", 0)
    row("Requests and follow-ups doubled", sum(count > 1 for count in times), "", 0)
    row("Results posted again in the same place", repeats.total() - len(repeats), "", 0)
    unheard = {n for n, line in enumerate(model.lines) if line.kind in ("aside", "wish", "chatter", "pass")}
    row("Noise that reached a model", len(unheard & {n for r in requests for n in numbers_in(r.text)}), "", 0)


def run(seed, speed, passes_through):
    print(f"\nSeed {seed}, speed {speed:g}, {'with' if passes_through else 'without'} pass-through")
    model = Model(seed, speed)
    with fresh_world() as world, stand_in.Slack() as slack:
        set_up(world, slack, seed)
        world.endpoint.script = model
        said = play(world, slack, model, passes_through)
        settle(world, slack, speed)
        tasks, requests, posts = (
            world.direct.call("tasks.every"),
            world.endpoint.requests,
            posts_by_job(slack.posts, said),
        )
        report_times(model, said, posts)
        report_tokens(requests)
        row("Messages that the Router read", sum(model.batches), "")
        row("  in a batch, mean", statistics.mean(model.batches), "")
        report_messages(slack, said, posts)
        report_losses(model, tasks, requests, said, posts)
        for problem in (*model.errors, *slack.violations, *world.endpoint.violations):
            print(problem)


if __name__ == "__main__":
    seed, speed = int(sys.argv[1]) if sys.argv[1:] else 1, float(sys.argv[2]) if sys.argv[2:] else 5
    run(seed, speed, passes_through=True)
    run(seed, speed, passes_through=False)
