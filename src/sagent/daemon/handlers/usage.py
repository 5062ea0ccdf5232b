"""What the calls came to."""

from dataclasses import asdict
from datetime import date, timedelta

from sagent.daemon.call import Call
from sagent.llm.providers import provider_at
from sagent.protocol import Json
from sagent.records.tasks import Tally
from sagent.records.times import today
from sagent.store.usage import Heading

_TELLING_TOKENS = 10_000
_LEAST_CACHED = 0.1  # of the input that repeated the request before it


async def show(call: Call, days: int = 7, task: str | None = None) -> Json:
    ledger, id = call.store.usage, task and call.store.tasks.get(task).id
    since = "" if id else (date.fromisoformat(today()) - timedelta(days=min(days, 36_500) - 1)).isoformat()

    def by(*headings: Heading) -> list[Json]:
        return [
            dict(zip(headings, names, strict=True)) | _view(tally) for names, tally in ledger.by(headings, since, id)
        ]

    caps, models = call.daemon.settings.config.budget, by("endpoint", "model")
    uncached = (m for m in models if m["repeated"] >= _TELLING_TOKENS and m["cached"] < m["repeated"] * _LEAST_CACHED)
    return {
        "since": since or None,
        "today": _view(ledger.of_day(today())),
        "caps": {name: getattr(caps, name) for name in ("daily_usd", "task_usd", "daily_tokens", "task_tokens")},
        "days": by("day"),
        "roles": by("role"),
        "models": models,
        "tasks": sorted(
            filter(lambda row: row["task"], by("task")), key=lambda row: (-(row["usd"] or 0), -row["input"])
        ),
        "warnings": [
            f"{m['model']} at {m['endpoint']} is not caching: {m['repeated']:,} tokens were sent again, and it reports "
            f"{m['cached']:,} as cached. {provider_at(m['endpoint']).cache_fix}"
            for m in uncached
        ],
    }


def _view(tally: Tally) -> Json:
    is_unknown = tally.unpriced and not tally.usd
    share = tally.cached / tally.input if tally.input else 0
    return asdict(tally) | {"usd": None if is_unknown else tally.usd, "cache_share": round(share, 3)}
