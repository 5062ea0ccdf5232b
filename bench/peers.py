"""sagent beside nanobot and Codex CLI, in one run and one table: .venv/bin/python bench/peers.py [ROW|PROGRAM...]

It needs Linux, user namespaces, bubblewrap and npm. The model is scripted, so the figures are each program's own
overhead. A ratio above 1 is in sagent's favour.
"""

import argparse
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import overheads
from peer_programs import measures
from peer_programs.codex import Codex
from peer_programs.nanobot import Nanobot

PEERS = {"nanobot": Nanobot, "codex": Codex}
HANDOVER = "SAGENT_BENCH_HANDOVER"


class Row(NamedTuple):
    title: str
    target: str
    measure: str  # a function in overheads.py for sagent, and its namesake in measures.py for a peer
    label: str = ""  # overheads.py's name for the row


ROWS = {
    "status": Row("Status command, s", "0.15", "talking", "Status command"),
    "message": Row(
        "One message from the shell to its reply, s", "0.18", "talking", "One message from the shell to its reply"
    ),
    "warm": Row("Warm send to model request, ms", "12", "talking", "Warm send to model request"),
    "tokens": Row("System prompt and tools, tokens", "2,500", "talking", "Worker's prompt and tools"),
    "memory": Row("Idle RSS after 46 turns and a task, MB", "70", "talking", "Idle RSS after 46 turns and a task"),
    "cpu": Row("Idle CPU, s in 30 s", "0.01", "talking", "Idle CPU in 30 s"),
    "eight": Row("8 tasks running in worktrees, s", "1.0", "eight_tasks", "8 tasks running in worktrees"),
    "pss": Row("The same, PSS of the process tree, MB", "140", "eight_tasks", "PSS of the process tree then"),
    "chat": Row("Chat reply while 64 tasks run, p95, ms", "40", "busy_chat", "Chat reply while 64 tasks run, p95"),
    "starting": Row("The same while they start, ms", "100", "busy_chat", "Chat reply while 64 tasks start, p95"),
    "steering": Row(
        "Steering reaches a task during a long command, s",
        "0.05",
        "eight_tasks",
        "Steering reaches a Worker during a long command",
    ),
    "parent": Row("Parent model calls for 32 finished tasks", "0", "finishing", "Router calls for those 32 results"),
    "kill": Row(
        "Background tasks lost to `kill -9`, of 8",
        "0",
        "eight_tasks",
        "Tasks of those 8 that do not go on after kill -9",
    ),
    "children": Row("Their processes left running", "0", "eight_tasks", "Their processes that are left"),
    "key": Row("A repository's script can get the API key", "no", "safety"),
    "write": Row("It can write outside the workspace", "no", "safety"),
    "size": Row("Install on disk, MB", "120", "install_size", "Install on disk"),
}


def sagent_figures(measure):
    if measure == "safety":
        with overheads.fresh_world() as world:
            return measures.probe(world, world.shell)
    found = {}
    overheads.row = lambda label, value, *_: found.update({label: value})
    getattr(overheads, measure)()
    # One figure for a peer's one prompt: the larger of sagent's two.
    if measure == "talking":
        found[ROWS["tokens"].label] = max(found[ROWS["tokens"].label], found["Router's prompt and tools"])
    return {name: found[row.label] for name, row in ROWS.items() if row.measure == measure}


def take(figures, measure, cache):
    for program, column in figures.items():
        print(f"{program}: {measure}", file=sys.stderr, flush=True)
        try:
            peer = PEERS.get(program)
            column.update(getattr(measures, measure)(peer, cache) if peer else sagent_figures(measure))
        except Exception:  # noqa: BLE001 - the rows it did not reach say "not run", and the others still count
            traceback.print_exc()


def cell(value):
    if isinstance(value, str):
        return value
    digits = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return getattr(value, "before", "") + digits + getattr(value, "after", "")


def ratio(own, others):
    numbers = [value for value in others if not isinstance(value, str)]
    if isinstance(own, str) or not numbers:
        return ""
    best = min(numbers)
    if not own:
        return "" if best else "level"
    return getattr(best, "before", "") + cell(float(f"{best / own:.2g}")) + "x"


def print_table(rows, figures):
    peers = [program for program in figures if program in PEERS]
    lines = [["", *(PEERS[peer].title for peer in peers), "sagent", "Target", "Best peer / sagent"]]
    lines.append(["---"] * len(lines[0]))
    for name in rows:
        *others, own = (figures.get(program, {}).get(name, "not run") for program in (*peers, "sagent"))
        lines.append([ROWS[name].title, *map(cell, others), cell(own), ROWS[name].target, ratio(own, others)])
    for line in lines:
        print(f"| {' | '.join(line)} |")


def network():
    return os.readlink("/proc/self/ns/net")


def enter_namespace(figures):
    """With its own process ids too: a probe sees only this run, and whatever a peer leaves behind ends with it."""
    os.environ[HANDOVER] = json.dumps({"network": network(), "figures": figures})
    # Never as root, whose commands would get through a sandbox that holds a user's.
    user = ["--unshare-user", "--uid", str(os.getuid() or 1000)]
    loopback_only = ["bwrap", "--dev-bind", "/", "/", *user, "--unshare-net", "--die-with-parent"]
    # Not bwrap's own /proc, in which the programs' sandboxes could not mount theirs.
    own_processes = ["unshare", "--map-current-user", "--pid", "--mount-proc", "--kill-child"]
    reaper = ["sh", "-c", '"$@"; exit', "sh"]
    os.execvp("bwrap", [*loopback_only, *own_processes, *reaper, sys.executable, *sys.argv])


def main():
    programs = ["sagent", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these: {', '.join([*programs, *ROWS])}")
    default = Path(tempfile.gettempdir(), f"sagent-peers-{os.getuid()}")
    parser.add_argument("--cache", type=Path, default=default, help="where the peers are installed (%(default)s)")
    options = parser.parse_args()
    if unknown := set(options.names) - {*programs, *ROWS}:
        parser.error(f"no such row or program: {', '.join(sorted(unknown))}")
    rows = [name for name in ROWS if name in options.names] or list(ROWS)
    wanted, cache = dict.fromkeys(ROWS[name].measure for name in rows), options.cache.resolve()

    if HANDOVER not in os.environ:
        figures = {program: {} for program in programs if program in options.names} or {p: {} for p in programs}
        for program in figures.keys() & PEERS.keys():
            PEERS[program].install_once(cache)
        if "install_size" in wanted:  # installing sagent needs the network
            take(figures, "install_size", cache)
        sys.argv += ["--cache", str(cache)]  # the user id, and so the default, may differ in there
        enter_namespace(figures)

    handover = json.loads(os.environ[HANDOVER])
    if network() == handover["network"]:
        sys.exit("This is not a new network namespace, so no peer may run.")
    # Not in /tmp: Codex wants its home elsewhere, and its sandbox lets commands write there on purpose.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as tempfile.tempdir:
        for measure in wanted:
            if measure != "install_size":
                take(handover["figures"], measure, cache)
    print_table(rows, handover["figures"])


if __name__ == "__main__":
    main()
