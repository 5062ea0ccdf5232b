"""The machines that have been invited."""

from pydantic import TypeAdapter

from sagent.errors import SagentError
from sagent.records.machines import Machine
from sagent.store.database import Database

_MACHINE = TypeAdapter(Machine)


class Machines:
    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[Machine]:
        return [_MACHINE.validate_json(body) for (body,) in self._db.rows("SELECT body FROM machines ORDER BY name")]

    def find(self, name: str) -> Machine | None:
        body = self._db.value("SELECT body FROM machines WHERE name = ?", name.strip().lower())
        return _MACHINE.validate_json(body) if body else None

    def get(self, name: str) -> Machine:
        if machine := self.find(name):
            return machine
        raise SagentError(f"There is no machine {name[:60]}.", "`sagent machine list` shows them.")

    def put(self, machine: Machine) -> None:
        body = _MACHINE.dump_json(machine).decode()
        self._db.rows("INSERT OR REPLACE INTO machines VALUES (?, ?)", machine.name, body)

    def remove(self, name: str) -> None:
        self._db.rows("DELETE FROM machines WHERE name = ?", name)
