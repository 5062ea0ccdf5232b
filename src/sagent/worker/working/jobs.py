"""A Worker's commands. A slow one becomes a background job, so that the Worker can always be reached."""

from contextlib import suppress

from sagent.errors import SagentError
from sagent.text import one_line
from sagent.worker.run import Run
from sagent.workspace.session import Job, SandboxEnded

FOREGROUND_SECONDS = 5
STILL_RUNNING = "[still running as job"
_LEAST_BUSY = 0.02  # of one processor


class Jobs:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._all: dict[str, Job] = {}
        self._untold: dict[str, Job] = {}  # those whose end the Worker has yet to hear of
        self.idle_seconds = 0.0  # waited, of late, on jobs that showed no sign of life
        self._activity = 0, 0.0

    @property
    def running(self) -> list[Job]:
        return list(self._untold.values())

    async def start(self, command: str, seconds: float) -> str:
        job = await self._run.workspace.run(command)
        self._all[job.name] = self._untold[job.name] = job
        await self.wait([job], seconds)
        # Time spent waiting for the person to allow a host does not make a command slow.
        while not job.exit.done() and self._run.gate.is_waiting and await self._run.gate.answered():
            await self.wait([job], seconds)
        return await self.describe(job)

    def find(self, name: str) -> Job:
        if job := self._all.get(name) or self._all.get(f"j{name}"):
            return job
        raise SagentError(f"There is no job {name}.", f"Running now: {', '.join(self._untold) or 'none'}.")

    async def wait(self, jobs: list[Job], seconds: float) -> None:
        """Until one of the jobs ends, the person says something, or the time is up."""
        ended = await self._run.unless_steered(*(job.exit for job in jobs), seconds=seconds)
        self.idle_seconds = 0 if ended or await self._is_alive(jobs[0], seconds) else self.idle_seconds + seconds

    async def _is_alive(self, job: Job, seconds: float) -> bool:
        printed, busy = self._activity
        with suppress(SagentError, TypeError, ValueError):
            self._activity = (found := await job.session.call("activity"))[0], float(found[1])
        return self._activity[0] != printed or abs(self._activity[1] - busy) > max(seconds * _LEAST_BUSY, 0.05)

    async def describe(self, job: Job) -> str:
        """Its state, and what it has printed since the Worker last saw it."""
        ended = job.exit.done()
        try:
            output = await self._run.output_of(job)
        except SandboxEnded as error:
            ended, output = True, str(error)
        if not ended:
            status = f"{STILL_RUNNING} {job.name}: go on, and you are told when it ends; or wait with `job`]"
            return f"{output}\n{status}".lstrip("\n")
        self._untold.pop(job.name, None)
        code = await job.exit
        return f"{self._run.explained(output) if code else output}\n[exit {code}]".lstrip("\n")

    async def news(self) -> list[str]:
        ended = [job for job in self.running if job.exit.done()]
        return [
            f"Job {job.name} (`{one_line(job.command, 60)}`) has ended:\n{await self.describe(job)}" for job in ended
        ]
