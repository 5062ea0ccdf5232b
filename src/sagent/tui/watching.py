"""Schedules and monitors as plain lines, for commands and for the dashboard."""

from collections.abc import Sequence
from datetime import datetime

from sagent.protocol import Json
from sagent.text import counted, one_line
from sagent.tui.lines import table

_MODES = {
    "off": "off",
    "observe": "observe: it records what it would pick up, and starts nothing",
    "auto": "auto: it starts a silent task for what it picks up",
}


def moment(time: str) -> str:
    at = datetime.fromisoformat(time)
    return at.strftime("%a %Y-%m-%d %H:%M" + ":%S" * bool(at.second))


def outcome(run: Json) -> str:
    said: str = {
        "nothing_new": "Nothing new.",
        "woke": f"Woke {run['task']}." if run["task"] else f"Told you, in {run['item']}.",
        "failed": f"Failed. {run['detail']}",
        "skipped": f"Skipped: {run['detail']}.",
    }[run["outcome"]]
    missed: str = f" {counted(run['missed'], 'earlier run')} missed." * bool(run["missed"])
    return (
        said + f" {run['late'] // 60:.0f} min late." * bool(run["late"] >= 60 and run["outcome"] != "skipped") + missed
    )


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
    return (
        table([("NAME", "STATE", "WHEN", "NEXT", "LAST"), *rows])
        if rows
        else "No schedules yet. See `sagent schedule add --help`."
    )


def schedule_text(view: Json) -> str:
    rows = [("when", view["when"] + f" ({view['tz']})" * ("watch" not in view and "every" not in view))]
    rows += [("next", ", ".join(map(moment, view["next"])))] * bool(view["next"])
    rows += [("held", f"Its last run waits on {', '.join(view['held_by'])}, and the next on that.")] * bool(
        view["held_by"]
    )
    news = "when it starts to fail" if view["on"] == "failure" else "when it prints something new"
    news = {"failure": "whenever it fails", "output": "whenever it prints"}[view["on"]] if view["repeat"] else news
    if view["check"]:
        rows += [("check", view["check"]), ("", f"It runs as you, outside the sandbox, in {view['folder']}.")]
        rows += [("", f"It is given {', '.join('$' + name for name in view['variables'])}.")] * bool(view["variables"])
    worker = (
        f"a {'read-only ' * view['read_only']}Worker{' on ' + view['base'] if view['base'] else ''}: {view['prompt']}"
    )
    then = "the digest goes to the feed" if view["digest"] else worker if view["prompt"] else "it goes to the feed"
    rows.append(("then", f"{news}, {then}" if view["check"] else then))
    rows += [
        ("ran" * (not place), f"{moment(run['at'])}  {outcome(run)}") for place, run in enumerate(view["runs"][::-1])
    ]
    return f"{view['name']}{': ' + view['state'] if view['state'] != 'on' else ''}\n{_indented(rows)}"


def trial_text(trial: Json) -> str:
    if trial["outcome"] == "failed":
        return f"The trial failed. {trial['output']}"
    verdict = "A run would take that for news." if trial["outcome"] == "woke" else "A run would find nothing new."
    printed = "printed:\n    " + trial["output"].replace("\n", "\n    ") if trial["output"] else "printed nothing."
    advice = "\nIt passed and still printed. If it always does, as test runners do, use --on failure." * bool(
        trial["suggests"]
    )
    return f"The check exited with {trial['exit_code']}, and {printed}\n{verdict}{advice}"


def monitor_table(monitors: Sequence[Json]) -> str:
    rows = [(m["name"], m["mode"], m["source"], one_line(latest(m), 80)) for m in monitors]
    return (
        table([("NAME", "MODE", "SOURCE", "LAST"), *rows])
        if rows
        else "No monitors yet. See `sagent monitor add --help`."
    )


def monitor_text(view: Json) -> str:
    filters = [
        f"from {view['source']}",
        *["people only"] * view["people_only"],
        *["new threads only"] * view["new_threads"],
    ]
    filters += [f"sent by {' or '.join(view['senders'])}"] * bool(view["senders"])
    filters += [f"matching {view['match']}"] * bool(view["match"])
    rows = [("mode", _MODES[view["mode"]]), ("filter", ", ".join([*filters, f"at most {view['rate']}"]))]
    rows += [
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
    lines = [("", label * (not place), line) for label, text in rows for place, line in enumerate(text.split("\n"))]
    return table(lines)
