"""Tokens and their cost as plain lines, for commands and for the screens."""

from sagent.plain.lines import table
from sagent.protocol import Json
from sagent.text import in_dollars

_MOST_TASKS_BILLED = 10  # the dearest


def spending(tally: Json) -> str:
    """Tokens stand in where no price is known."""
    dollars, tokens = in_dollars(tally["usd"] or 0), tally["unpriced"]
    if not tokens:
        return dollars
    return f"{dollars} + {_rounded(tokens)} tokens" if tally["usd"] else f"{_rounded(tokens)} tokens"


def usage_table(usage: Json) -> str:
    rows = [("", "CALLS", "IN", "CACHED", "OUT", "COST")]
    models = [row["model"] for row in usage["models"]]
    for group, name in (("days", "day"), ("roles", "role"), ("models", "model"), ("tasks", "task")):
        for row in usage[group][: _MOST_TASKS_BILLED if group == "tasks" else None]:
            is_ambiguous = group == "models" and models.count(row["model"]) > 1
            label = f"{row[name]} at {row.get('endpoint')}" if is_ambiguous else row[name]
            counts = (f"{row['calls']:,}", f"{row['input']:,}", f"{row['cache_share']:.0%}", f"{row['output']:,}")
            rows.append((label, *counts, _cost(row)))
        rows.append(("",) * 6)
    caps = usage["caps"]
    today = f"Today: {spending(usage['today'])}. The day's cap is {in_dollars(caps['daily_usd'])}"
    today += f", and {caps['daily_tokens']:,} tokens with no price." if usage["today"]["unpriced"] else "."
    summary = "\n".join([today, *usage["warnings"]])
    return f"{table(rows)}\n{summary}" if usage["days"] else summary


def _cost(row: Json) -> str:
    if row["usd"] is None:
        return "no price"
    return in_dollars(row["usd"]) + (" + some with no price" if row["unpriced"] else "")


def _rounded(tokens: int) -> str:
    if tokens >= 1e6:
        return f"{tokens / 1e6:.1f}M"
    return f"{tokens / 1000:.0f}k" if tokens >= 1000 else str(tokens)
