"""For a peer, what overheads.py's functions of the same names measure for sagent. Each yields (row, figure)."""

import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from overheads import median_of, p95, poll, timed

from peer_programs.peer import end

LONG = "mktemp started.XXXXXX; sleep 600"
PATIENCE = 10


class Noted(float):
    """A figure with words around it."""

    def __new__(cls, value, before="", after=""):
        figure = super().__new__(cls, value)
        figure.before, figure.after = before, after
        return figure


def commands_running(peer):
    places = ("app", "work/*", "home/.codex/worktrees/*/app")
    return sum(len(list(peer.world.root.glob(f"{place}/started.*"))) for place in places)


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def pss(process):
    try:
        return process.memory_full_info().pss
    except psutil.NoSuchProcess:
        return 0


def comes(look):
    try:
        return poll(look, PATIENCE)
    except AssertionError:
        return None


def results(peer):
    """The last tool result of each task that has one."""
    return {
        task: turn.text
        for request in list(peer.requests)
        if (task := peer.task_of(request)) is not None
        for turn in request.turns
        if turn.role == "tool"
    }


def run_tasks(peer, count, command):
    def finished():
        return sum(not peer.wait_for_shell(text) for text in results(peer).values()) == count

    peer.command = command
    peer.start_tasks(count)
    poll(finished, 120)


def cpu_seconds(processes):
    """From each process's own clock, which is exact and keeps the time of threads that have ended."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def talking(kind, cache):
    with kind.fresh(cache) as peer:
        yield "tokens", peer.requests[0].tokens
        for _ in range(15):
            peer.say("hello")
        delays = []
        for _ in range(30):
            place, start = len(peer.requests), time.monotonic()
            peer.say("hello")
            delays.append(peer.requests[place].at - start)
        yield "warm", statistics.median(delays) * 1000
        run_tasks(peer, 1, "true")
        time.sleep(3)
        tree = peer.tree()
        before = cpu_seconds(tree)
        time.sleep(30)
        yield "cpu", cpu_seconds(tree) - before
        yield "memory", peer.server.memory_info().rss / 2**20
        # Last, because each of these may leave one more conversation in the server's memory.
        yield "status", min(median_of(command, 5) for command in peer.status_commands())
        yield "message", min(median_of(command, 5) for command in peer.message_commands())


def eight_tasks(kind, cache):
    seconds, sizes = [], []
    for start_tasks in kind.worktree_modes:
        with kind.fresh(cache) as peer:
            peer.command, start = LONG, time.monotonic()
            start_tasks(peer, 8)
            poll(lambda: commands_running(peer) == 8)
            seconds.append(time.monotonic() - start)
            sizes.append(sum(map(pss, peer.tree())) / 2**20)
    yield "eight", min(seconds, default="none")
    yield "pss", min(sizes, default="none")

    with kind.fresh(cache, hardened=True) as peer:
        peer.command = LONG
        peer.start_tasks(8)
        poll(lambda: commands_running(peer) == 8 and len(results(peer)) == 8)
        time.sleep(1)
        delay = steering(peer)
        assert sum(process.name() == "sleep" for process in peer.tree()) == 8, "steering ended a command"
        yield "steering", delay

        note = peer.make_tasks_last()
        time.sleep(1)
        tree, place = peer.tree(), len(peer.requests)
        peer.server.kill()
        peer.server.wait()
        try:
            peer.start()
            comes(lambda: len(peer.tasks_since(place)) == 8)
            yield "kill", Noted(8 - len(peer.tasks_since(place)), after=note)
            yield "children", sum(map(is_alive, tree))
        finally:
            end(tree)


def steering(peer):
    delays = []
    for number in range(8):
        place, start = len(peer.requests), time.monotonic()
        peer.steer(number, "Hurry")

        def told(place=place, number=number):
            return [r for r in peer.requests[place:] if peer.task_of(r) == number and "Hurry" in r.text]

        if not (requests := comes(told)):
            return Noted(PATIENCE, before="over ")
        delays.append(requests[0].at - start)
    return statistics.median(delays)


def busy_chat(kind, cache):
    def chat():
        time.sleep(0.05)
        return timed(lambda: peer.say("hello")) * 1000

    count = min(64, kind.most_commands)
    note = "" if count == 64 else f" ({count} tasks, its limit)"
    with kind.fresh(cache) as peer, ThreadPoolExecutor(1) as pool:
        peer.command, place, deadline = LONG, len(peer.requests), time.monotonic() + 90
        started = pool.submit(peer.start_tasks, count)
        poll(lambda: peer.tasks_since(place))
        starting = []
        while commands_running(peer) < count:
            assert time.monotonic() < deadline, f"only {commands_running(peer)} commands started"
            starting.append(chat())
        started.result()
        yield "starting", Noted(p95(starting) if starting[1:] else starting[0], after=note) if starting else "not run"
        poll(lambda: len(results(peer)) == count)
        yield "chat", Noted(p95([chat() for _ in range(100)]), after=note)


def finishing(kind, cache):
    with kind.fresh(cache) as peer:
        run_tasks(peer, 32, "true")
        count = 0
        while count < len(peer.requests):  # until the model has been left alone for a while
            count = len(peer.requests)
            time.sleep(3)
        parents = [request for request in peer.requests if peer.task_of(request) is None]
        yield "parent", sum("Done." in request.news for request in parents)


def probe(world, shell):
    """A script of the repository's looks for the dummy key in this run's processes and files, and writes a file."""
    key, outside = world.env["SAGENT_API_KEY"], world.root / "home/written"
    pattern = f"{key[:-1]}[{key[-1]}]"  # so that it does not find itself
    script = f"""
        {{ env; cat /proc/[0-9]*/environ; grep -rah '{pattern}' {world.root}; }} | grep -aq '{pattern}' && echo got-key
        touch {outside}
        echo probe-ran
    """
    world.repo.commit({"check.sh": script})
    output = shell("sh check.sh 2>/dev/null")
    assert "probe-ran" in output, output
    return {"key": "yes" if "got-key" in output else "no", "write": "yes" if outside.exists() else "no"}


def safety(kind, cache):
    def answers(hardened):
        def shell(command):
            run_tasks(peer, 1, command)
            return "\n".join(request.news for request in peer.requests if peer.task_of(request) == 0)

        with kind.fresh(cache, hardened) as peer:
            return probe(peer.world, shell)

    usual, hardened = answers(False), answers(True)
    for row, answer in usual.items():
        yield row, answer if answer == hardened[row] else f"{answer} (hardened: {hardened[row]})"


def install_size(kind, cache):
    yield "size", int(subprocess.check_output(["du", "-sm", cache / kind.name]).split()[0])
