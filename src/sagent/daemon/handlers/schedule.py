"""Adding schedules, looking at them, and running them."""

import asyncio
import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from sagent.config.schema import VARIABLE_NAME
from sagent.daemon.call import Call
from sagent.daemon.watcher_views import schedule_view
from sagent.errors import SagentError
from sagent.intake import checking, digest, timing, watches
from sagent.protocol import Json
from sagent.records.watchers import Schedule, Timing
from sagent.text import clip

_LONGEST_CHECK = 20_000


async def add(
    call: Call,
    name: str,
    option: Literal["cron", "every", "at", "watch"],
    when: str,
    tz: str,
    stage: Literal["plan", "trial", "add"] = "add",
    check: str = "",
    variables: list[str] | None = None,
    timeout: str = "5m",
    on: Literal["output", "failure"] = "output",
    repeat: bool = False,
    prompt: str = "",
    read_only: bool = False,
    is_digest: bool = False,
    late: str | None = None,
    branch: str | None = None,
) -> Json:
    """Only the stage `add` stores anything."""
    await call.take_in(check + prompt)
    name, origin, base = await call.place_for_watcher(name, branch)
    zone, now, store = await asyncio.to_thread(timing.zone_named, tz), call.daemon.scheduler.clock(), call.store
    if call.daemon.access.mask(check) != check or len(check) > _LONGEST_CHECK:
        raise SagentError(
            "The check is too long, or holds a model's key.", "Put it in a script, or name the key's variable."
        )
    if unset := [each for each in variables or () if not (VARIABLE_NAME.fullmatch(each) and call.env.get(each))]:
        raise SagentError(
            f"--env {unset[0][:60]} is not a variable of this shell.", "Export it, and give only its name."
        )
    read = _watched(call, when, zone) if option == "watch" else timing.read(option, when, zone, now)
    named = [each for each in checking.variables_named(check, call.env) if call.env[each].strip()]
    selectors = checking.selectors_in(call.env)
    schedule = Schedule(
        name=name,
        timing=read,
        origin=origin,
        base=base,
        key=call.key,
        check=check.strip(),
        env=selectors,
        variables=tuple(
            dict.fromkeys([*(variables or ()), *(each for each in named if each not in origin.shell | selectors)])
        ),
        timeout=timing.seconds_in(timeout, "--timeout"),
        on=on,
        repeat=repeat,
        prompt=call.daemon.access.mask_typed(prompt.strip()),
        read_only=read_only,
        digest=is_digest,
        late=timing.seconds_in(late, "--late") if late is not None else None,
        due=timing.first_due(read, now),
        last_news=digest.first_reach(store) if is_digest else "",
    )
    store.schedules.require_free(schedule)
    call.services.variables[name] = {each: call.env[each] for each in schedule.variables}
    if stage == "trial":
        return await _tried(call, schedule)
    files = await store.schedules.packed(await watches.files_under(schedule)) if option == "watch" else None
    if stage == "add":
        if schedule.variables:
            await call.daemon.vault.store(
                checking.vault_name(schedule), json.dumps(call.services.variables[name]), call.env
            )
        with store.transaction():
            schedule = store.schedules.add(schedule)
            if files is not None:
                store.schedules.keep_files(name, files)
        call.daemon.scheduler.follow(name)
    return schedule_view(store, schedule)


async def every(call: Call) -> list[Json]:
    views = []
    for schedule in call.store.schedules.all():
        views.append(schedule_view(call.store, schedule, recent=1))
        await asyncio.sleep(0)
    return views


async def show(call: Call, id: str) -> Json:
    return schedule_view(call.store, call.store.schedules.get(id))


async def runs(call: Call, id: str | None = None, limit: int = 200) -> list[Json]:
    return [asdict(run) for run in call.store.schedules.runs(id and call.store.schedules.get(id).name, limit)]


async def run(call: Call, id: str) -> Json:
    return asdict(await call.daemon.scheduler.run_now(call.store.schedules.get(id).name, f"run:{call.key}"))


async def trial(call: Call, id: str) -> Json:
    schedule = call.store.schedules.get(id)
    if not schedule.check:
        raise SagentError(f"{schedule.name} has no check to try.", "`sagent schedule run` runs it for real.")
    return await _tried(call, schedule)


async def pause(call: Call, id: str) -> Json:
    return _changed(call, call.store.schedules.update(id, paused=True))


async def resume(call: Call, id: str) -> Json:
    """What fell due while it was paused was not missed."""
    schedule = call.store.schedules.get(id)
    if schedule.paused:
        if schedule.timing.kind == "watch":
            _watched(call, "/", "")
            files = await call.store.schedules.packed(await watches.files_under(schedule))
            call.store.schedules.keep_files(schedule.name, files)
        due = schedule.due and timing.first_due(schedule.timing, call.daemon.scheduler.clock())
        schedule = call.store.schedules.update(id, paused=False, due=due)
    return _changed(call, schedule)


async def remove(call: Call, id: str) -> Json:
    store, schedule = call.store, call.store.schedules.get(id)
    with store.transaction():
        store.schedules.remove(schedule.name)
        store.feed.close_key(f"health:{schedule.name}", "withdrawn")
    view = _changed(call, replace(schedule, due=None)) | {"state": "removed"}
    await call.daemon.vault.forget(checking.vault_name(schedule), call.env)
    return view


def _changed(call: Call, schedule: Schedule) -> Json:
    call.daemon.scheduler.follow(schedule.name)
    return schedule_view(call.store, schedule)


def _watched(call: Call, typed: str, zone: str) -> Timing:
    path = Path(os.path.realpath(os.path.join(call.folder, typed)))
    if not (path.exists() and typed.strip()):
        raise SagentError(f"--watch {typed[:200]} does not exist.", "Name a file or a folder, not a pattern.")
    if len(call.store.schedules.watching()) >= watches.MOST_WATCHES:
        raise SagentError(
            f"{watches.MOST_WATCHES} paths are watched already.", "Remove a watch, or watch a folder above."
        )
    return Timing("watch", str(path), zone)


async def _tried(call: Call, schedule: Schedule) -> Json:
    """As a run would go, but it wakes nobody and is not recorded."""
    try:
        checked = await checking.run_check(call.services, schedule)
    except checking.BrokenCheck as error:
        return {"outcome": "failed", "exit_code": None, "output": str(error), "suggests": None}
    is_noisy = schedule.on == "output" and checked.output and not checked.exit_code
    return {
        "outcome": "woke" if checking.news_in(schedule, checked) else "nothing_new",
        "exit_code": checked.exit_code,
        "output": clip(checked.output, 2000),
        "suggests": "--on failure" if is_noisy else None,
    }
