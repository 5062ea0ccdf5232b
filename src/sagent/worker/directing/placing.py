"""Which of the tasks in line go to other machines, and which must wait for one."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sagent.people.waiting import wake
from sagent.records.machines import HERE, Machine
from sagent.records.tasks import Phase, State, Task
from sagent.services import Services
from sagent.store import Store
from sagent.worker.order import awaits


def place(services: Services, ids: Iterable[str], busy: Counter[str]) -> Iterator[tuple[str, str]]:
    """For those of these tasks that can start elsewhere now, the machine. `busy` is the slots in use on each."""
    store, fleet = services.store, services.fleet
    machines = fleet.connected()
    for task in map(store.tasks.get, ids):
        free = [machine for machine in machines if task.read_only or busy[machine.name] < machine.announced.slots]
        if not task.site and (not task.repo or fleet.why_only_here(task, services.settings_for(task))):
            continue
        if able := [machine for machine in free if _suits(services, machine, task.site, task.repo)]:
            chosen = min(able, key=lambda machine: busy[machine.name] / machine.announced.slots)
            busy[chosen.name] += not task.read_only
            yield task.id, chosen.name


def machine_for(services: Services, task: Task) -> str:
    """For what needs no slot. A merge may not need its machine either, so one that is away will do."""
    if task.worktree or task.phase is Phase.RELEASE:
        return task.machine
    able = [m.name for m in services.store.machines.all() if task.on and _suits(services, m, task.on, task.repo)]
    return max(able, key=services.fleet.connections.__contains__, default="")


def wake_stranded(store: Store) -> None:
    with store.transaction():
        wake(store, [task.id for task in store.tasks.in_state(State.WAITING) if not awaits(store, task)])


def open_sites(services: Services, busy: Counter[str]) -> tuple[set[str], int]:
    """The names and labels of the machines with a free slot, and how many those have."""
    machines = services.fleet.connected()
    free = {machine: slots for machine in machines if (slots := machine.announced.slots - busy[machine.name]) > 0}
    return {site for machine in free for site in (machine.name, *machine.announced.labels)}, sum(free.values())


def machine_awaited_by(services: Services, task: Task) -> str | None:
    if task.state is not State.WAITING or services.store.feed.awaited_by(task.id) or awaits(services.store, task):
        return None
    owner, _ = services.fleet.original_of(task.repo)
    is_landing = task.merging_from and owner and owner not in services.fleet.connections
    return owner if is_landing else task.machine or task.on or None


def park_stranded(services: Services) -> None:
    """Those that no machine within reach can run."""
    store, fleet = services.store, services.fleet
    if bound := store.tasks.queued_elsewhere():
        known = store.machines.all()
        with store.transaction():
            for (site, repo), ids in bound.items():
                able = {machine.name for machine in known if _suits(services, machine, site, repo)}
                for task in () if able & {*fleet.connections, *fleet.expected} else map(store.tasks.get, ids):
                    if not (able or task.worktree):
                        store.tasks.note(task.id, f"No machine could take it as {site} any more, so it ran elsewhere.")
                        store.tasks.update(task.id, on="", state=State.QUEUED)
                    elif task.phase in (Phase.WORK, Phase.PROVE):
                        store.tasks.update(task.id, state=State.WAITING)


def _suits(services: Services, machine: Machine, site: str, repo: str | None) -> bool:
    return site != HERE and (not site or machine.answers_to(site)) and services.fleet.may_use(machine, repo)
