"""Another machine, on which tasks' workspaces can live."""

from dataclasses import dataclass

from sagent.errors import SagentError

HERE = "here"  # the daemon's own


@dataclass(frozen=True, slots=True, kw_only=True)
class Announcement:
    """What a machine says of itself when it connects."""

    labels: tuple[str, ...] = ()
    slots: int = 0
    checkouts: tuple[str, ...] = ()  # its own repositories, which the daemon keeps copies of
    work: str = "/"  # the folder of its workspaces
    isolates: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    """How it is reached is in the vault."""

    name: str
    nats: str  # less any login
    repos: tuple[str, ...] = ()  # those that the owner has let use it
    key: str = ""  # of the first that joined with its code; no other can
    announced: Announcement = Announcement()
    last_heard: str | None = None

    @property
    def vault_name(self) -> str:
        return f"machine {self.name}"

    def answers_to(self, name: str) -> bool:
        return name == self.name or name in self.announced.labels


class MachineAway(SagentError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The machine {name} is away.", f"Wait for it, or run `sagent machine move {name}`.")
