"""Schedules and monitors as plain lines, for commands and for the dashboard."""

from collections.abc import Sequence
from datetime import datetime

from sagent.plain.lines import table
from sagent.protocol import Json
from sagent.text import counted, one_line

_NEWS = {"failure": "when it starts to fail", "output": "when it prints something new"}
_NEWS_WITH_REPEATS = {"failure": "whenever it fails", "output": "whenever it prints"}
_MODES = {
    "off": "off",
    "observe": "observe: it records what it would pick up, and starts nothing",
    "auto": "auto: it starts a silent task for what it picks up",
}


def moment(time: str) -> str:
    at = datetime.fromisoformat(time)
    return at.strftime("%a %Y-%m-%d %H:%M:%S" if at.second else "%a %Y-%m-%d %H:%M")


def outcome(run: Json) -> str:
    said: str = {
        "nothing_new": "Nothing new.",
        "woke": f"Woke {run['task']}." if run["task"] else f"Told you, in {run['item']}.",
        "failed": f"Failed. {run['detail']}",
        "skipped": f"Skipped: {run['detail']}.",
    }[run["outcome"]]
    if run["late"] >= 60 and run["outcome"] != "skipped":
        said += f" {run['late'] // 60:.0f} min late."
    if run["missed"]:
        said += f" {counted(run['missed'], 'earlier run')} missed."
    return said


def run_table(runs: Sequence[Json]) -> str:
    return table([(moment(run["at"]), run["schedule"], outcome(run)) for run in runs]) if runs else "No runs yet."


def latest(view: Json) -> str:
    if view["kind"] == "schedule":
        return outcome(view["runs"][-1]) if view["runs"] else "-"
    return "{message} {told}".format(**view["verdicts"][-1]) if view["verdicts"] else "-"


def schedule_table(schedules: Sequence[Json]) -> str:
    rows = [
        (s["name"], s["state"], s["when"], moment(s["next"][0]) if s["next"] else "-", one_line(latest(s), 80))
        for s in schedules
    ]
    if not rows:
        return "No schedules yet. See `sagent schedule add --help`."
    return table([("NAME", "STATE", "WHEN", "NEXT", "LAST"), *rows])


def schedule_text(view: Json) -> str:
    has_zone = "watch" not in view and "every" not in view
    rows = [("when", f"{view['when']} ({view['tz']})" if has_zone else view["when"])]
    if view["next"]:
        rows.append(("next", ", ".join(map(moment, view["next"]))))
    if view["held_by"]:
        rows.append(("held", f"Its last run waits on {', '.join(view['held_by'])}, and the next on that."))
    if view["check"]:
        rows += [("check", view["check"]), ("", f"It runs as you, outside the sandbox, in {view['folder']}.")]
        if view["variables"]:
            rows.append(("", f"It is given {', '.join('$' + name for name in view['variables'])}."))
        news = (_NEWS_WITH_REPEATS if view["repeat"] else _NEWS)[view["on"]]
        rows.append(("then", f"{news}, {_consequence(view)}"))
    else:
        rows.append(("then", _consequence(view)))
    if view["runs"]:
        rows.append(("ran", "\n".join(f"{moment(run['at'])}  {outcome(run)}" for run in reversed(view["runs"]))))
    heading = view["name"] if view["state"] == "on" else f"{view['name']}: {view['state']}"
    return f"{heading}\n{_indented(rows)}"


def _consequence(view: Json) -> str:
    if view["digest"]:
        return "the digest goes to the feed"
    if not view["prompt"]:
        return "it goes to the feed"
    worker = "a read-only Worker" if view["read_only"] else "a Worker"
    branch = f" on {view['base']}" if view["base"] else ""
    return f"{worker}{branch}: {view['prompt']}"


def trial_text(trial: Json) -> str:
    if trial["outcome"] == "failed":
        return f"The trial failed. {trial['output']}"
    verdict = "A run would take that for news." if trial["outcome"] == "woke" else "A run would find nothing new."
    printed = "printed:\n    " + trial["output"].replace("\n", "\n    ") if trial["output"] else "printed nothing."
    if trial["suggests"]:
        verdict += "\nIt passed and still printed. If it always does, as test runners do, use --on failure."
    return f"The check exited with {trial['exit_code']}, and {printed}\n{verdict}"


def monitor_table(monitors: Sequence[Json]) -> str:
    rows = [(m["name"], m["mode"], m["source"], one_line(latest(m), 80)) for m in monitors]
    if not rows:
        return "No monitors yet. See `sagent monitor add --help`."
    return table([("NAME", "MODE", "SOURCE", "LAST"), *rows])


def monitor_text(view: Json) -> str:
    filters = [
        f"from {view['source']}",
        "people only" if view["people_only"] else "",
        "new threads only" if view["new_threads"] else "",
        f"sent by {' or '.join(view['senders'])}" if view["senders"] else "",
        f"matching {view['match']}" if view["match"] else "",
        f"at most {view['rate']}",
    ]
    rows = [
        ("mode", _MODES[view["mode"]]),
        ("filter", ", ".join(filter(None, filters))),
        ("policy", view["policy"]),
        ("fixes", f"{view['repo']}, on {view['base'] or 'HEAD'}, up to {view['max_lines']} lines"),
    ]
    rows += [(v["message"], f"{one_line(v['text'], 60)}\n{v['told']}") for v in view["verdicts"][::-1]]
    return f"{view['name']}\n{_indented(rows)}"


def rehearsal_text(tried: Json) -> str:
    judged = tried["messages"]
    rows = [(m["id"], "PICK" if m["picked"] else "pass", f"{one_line(m['text'], 60)}  ({m['why']})") for m in judged]
    counts = f"{len(judged)} passed the filter, and {sum(message['picked'] for message in judged)} would be picked up"
    return "\n".join([*([table(rows)] if rows else []), f"Of {counted(tried['scanned'], 'stored message')}, {counts}."])


def _indented(rows: Sequence[tuple[str, str]]) -> str:
    """A label stands only beside the first line of its text."""
    return table([("", "" if n else label, line) for label, text in rows for n, line in enumerate(text.split("\n"))])
