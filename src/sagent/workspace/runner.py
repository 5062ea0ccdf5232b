"""The runner: the one program that sagent starts in a sandbox. It runs a task's commands and touches its files.

It is copied into the sandbox and started as `python -I -S runner.py CALLS LISTENERS`, so it uses the standard library
alone, and little of that: each Worker has one. It answers lines of JSON on the first socket, passes listening sockets
out on the second, and ends everything when the first closes.
"""

import _signal as signal  # type: ignore[import-not-found]  # the full modules would cost each Worker a megabyte
import _socket
import json
import os
import select
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

KEPT_BYTES = 1 << 20  # of a command's head, and of its tail
LOGGED_BYTES = 4 << 20
LOGS_KEPT = 25
PAGE_BYTES = 50_000
LONGEST_LINE = 2000
CHUNK = 1 << 16
PR_SET_CHILD_SUBREAPER = 36


class Job:
    def __init__(self, name: str, pid: int, pipe: int, log: str) -> None:
        self.name, self.pid, self.pipe, self.log = name, pid, pipe, log
        self.head, self.tail = bytearray(), bytearray()
        self.total = self.unread = 0
        self.has_ended = False

    def take_in(self, data: bytes) -> None:
        if self.total < LOGGED_BYTES:
            try:
                with open(self.log, "ab", opener=open_now) as file:
                    file.write(data[: LOGGED_BYTES - self.total])
            except OSError:
                self.log = ""  # a full disk must not stop the command
        self.total += len(data)
        self.unread += len(data)
        room = KEPT_BYTES - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[:-KEPT_BYTES]

    def output(self) -> tuple[str, str]:
        gap = self.unread - len(self.head) - len(self.tail)
        middle = f"\n[… {gap:,} bytes were not kept …]\n".encode() if gap else b""
        text = (self.head + middle + self.tail).decode(errors="replace")
        self.head, self.tail, self.unread = bytearray(), bytearray(), 0
        return text, self.log


class Runner:
    def __init__(self, calls: int, listeners: int) -> None:
        self.calls, self.listeners = calls, _socket.socket(fileno=listeners)
        self.jobs: dict[str, Job] = {}
        self.pipes: dict[int, Job] = {}
        self.poller = select.poll()
        self.logs = os.path.join(os.environ["TMPDIR"], "sagent-jobs")

    def serve(self) -> None:
        wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.poller.register(wake, select.POLLIN)
        self.poller.register(self.calls, select.POLLIN)
        received = bytearray()
        while True:
            for ready, _ in self.poller.poll():
                if ready == wake:
                    os.read(wake, CHUNK)
                    self.reap()
                elif ready in self.pipes:
                    self.drain(self.pipes[ready], 1)
                elif ready == self.calls:
                    if not (data := os.read(self.calls, CHUNK)):
                        return
                    received += data
                    if b"\n" in data:
                        *lines, received = received.split(b"\n")
                        for line in lines:
                            self.answer(json.loads(line))

    def answer(self, call: dict[str, Any]) -> None:
        try:
            reply = {"result": getattr(self, "do_" + call["verb"])(**call["arguments"])}
        except OSError as error:
            reply = {"error": error.strerror or str(error)}
        except Exception as error:  # noqa: BLE001
            reply = {"error": str(error)}
        self.send({"call": call["call"], **reply})

    def send(self, frame: dict[str, Any]) -> None:
        data = memoryview(json.dumps(frame).encode() + b"\n")
        while data:
            data = data[os.write(self.calls, data) :]

    def drain(self, job: Job, most_chunks: int) -> None:
        for _ in range(most_chunks if self.pipes.get(job.pipe) is job else 0):
            try:
                data = os.read(job.pipe, CHUNK)
            except BlockingIOError:
                return
            if not data:
                self.poller.unregister(job.pipe)
                os.close(self.pipes.pop(job.pipe).pipe)
                return
            job.take_in(data)

    def reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            for job in (job for job in self.jobs.values() if job.pid == pid and not job.has_ended):
                job.has_ended = True  # its number may be given out again
                self.drain(job, 32)  # bounded: a server that it left behind may keep writing
                code = os.waitstatus_to_exitcode(status)
                self.send({"ended": job.name, "code": code if code >= 0 else 128 - code})

    def do_enter(self, folder: str, links: dict[str, str]) -> None:
        os.chdir(folder)
        self.folder = folder
        for link, target in links.items():
            try:
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(target, link)
            except OSError:
                continue

    def do_listen(self, host: str, port: int) -> None:
        listener = _socket.socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET)
        try:
            listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
            listener.listen(128)
            self.pass_out(listener)
        finally:
            listener.close()

    def do_converse(self, command: str) -> str:
        ours, theirs = _socket.socketpair()
        try:
            name = self.do_start(command, "", ours.fileno())
            self.pass_out(theirs)
            return name
        finally:
            ours.close()
            theirs.close()

    def pass_out(self, socket: _socket.socket) -> None:
        descriptor = socket.fileno().to_bytes(4, sys.byteorder)
        self.listeners.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])

    def do_start(self, command: str, folder: str, line: int | None = None) -> str:
        name, log = self.new_log()
        pipe, outlet = os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, outlet, 1), (os.POSIX_SPAWN_DUP2, outlet, 2)]
        streams += [(os.POSIX_SPAWN_DUP2, line, number) for number in (0, 1) if line is not None]
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores these, and children would inherit that
        try:
            os.chdir(os.path.join(self.folder, folder))
            argv = ["bash", "-c", command]
            # A group, and not a session: conda's builds of Python cannot spawn one.
            pid = os.posix_spawnp("bash", argv, os.environ, file_actions=streams, setpgroup=0, setsigdef=defaults)
        except OSError, ValueError:
            os.close(pipe)
            raise
        finally:
            os.close(outlet)
            os.chdir(self.folder)
        os.set_blocking(pipe, False)
        self.jobs[name] = self.pipes[pipe] = Job(name, pid, pipe, log)
        self.poller.register(pipe, select.POLLIN)
        return name

    def new_log(self) -> tuple[str, str]:
        """Job numbers go on from the logs of earlier runners, so that a name means one job for the whole task."""
        os.makedirs(self.logs, exist_ok=True)
        logged = sorted(int(name[1:-4]) for name in os.listdir(self.logs) if name[1:-4].isdecimal())
        for old in logged[:-LOGS_KEPT]:
            os.unlink(f"{self.logs}/j{old}.log")
        name = f"j{max(0, *logged, *(int(name[1:]) for name in self.jobs), 0) + 1}"
        os.close(os.open(log := f"{self.logs}/{name}.log", os.O_CREAT, 0o600))
        return name, log

    def do_output(self, job: str) -> tuple[str, str]:
        self.drain(self.jobs[job], 32)
        return self.jobs[job].output()

    def do_activity(self) -> tuple[int, float]:
        """How much the jobs have printed; and, where that can be told, the processor's seconds that they have used."""
        ticks = 0
        for pid in filter(str.isdecimal, os.listdir("/proc") if os.getpid() == 1 else ()):
            try:
                with open(f"/proc/{pid}/stat", "rb") as file:
                    ticks += sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))
            except OSError:
                continue
        return sum(job.total for job in self.jobs.values()), ticks / os.sysconf("SC_CLK_TCK")

    def do_stop(self, job: str) -> None:
        if self.jobs[job].has_ended and is_in_use(self.jobs[job].pid):
            return  # the number is now another's: a group keeps it from being given out only while it has members
        try:
            os.killpg(self.jobs[job].pid, signal.SIGKILL)
        except ProcessLookupError, PermissionError:
            return

    def do_page(self, path: str, first: int, most: int) -> dict[str, Any]:
        """Lines of a file of any size, in bounded memory."""
        if os.path.isdir(path):
            return {"folder": sorted(e.name + ("/" if e.is_dir() else "") for e in os.scandir(path))[:most]}
        with open_file(path, "rb") as file:
            if b"\0" in file.read(8000):
                return {"binary": os.fstat(file.fileno()).st_size}
            file.seek(0)
            lines: list[str] = []
            number = size = 0
            while line := file.readline(LONGEST_LINE):
                number += 1
                rest, cut = line, False
                while not rest.endswith(b"\n") and (rest := file.readline(CHUNK)):
                    cut = cut or bool(rest.strip(b"\r\n"))
                if number < first:
                    continue
                if len(lines) == most or (size := size + len(line)) > PAGE_BYTES:
                    return {"lines": lines, "next": number}
                lines.append(line.rstrip(b"\r\n").decode(errors="replace") + (" [… line cut]" if cut else ""))
            return {"lines": lines, "length": number}

    def do_load(self, path: str, most: int) -> str | None:
        if not os.path.lexists(path):
            return None
        with open_file(path, "rb") as file:
            content = file.read(most + 1)
        if len(content) > most:
            raise ValueError(f"it is larger than {most >> 20} MB")
        return content.decode("latin-1")

    def do_store(self, path: str, content: str) -> None:
        """Write in place, which keeps the file's links, mode and attributes."""
        data = content.encode("latin-1")
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open_file(path, "r+b" if os.path.exists(path) else "wb") as file:
            size = file.seek(0, os.SEEK_END)
            try:  # the new end first, so that a full disk leaves the old content whole
                grown = os.write(file.fileno(), data[size:])
                if grown < len(data) - size:
                    raise OSError("the disk is full")
            except OSError:
                file.truncate(size)
                raise
            os.pwrite(file.fileno(), data[:size], 0)
            file.truncate(len(data))


def is_in_use(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except OSError:
        return False
    return True


def open_now(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK, 0o666)  # opening a pipe must not hang the runner


def open_file(path: str, mode: str) -> BinaryIO:
    file: Any = open(path, mode, opener=open_now)  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise ValueError("it is not a regular file")
    return file  # type: ignore[no-any-return]


def main() -> None:
    inherited = [int(descriptor) for descriptor in sys.argv[1:]]
    for descriptor in inherited:
        os.set_inheritable(descriptor, False)
    runner = Runner(*inherited[:2])
    adopts = os.getpid() != 1 and sys.platform == "linux"
    if adopts:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if os.getpid() != 1:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        runner.serve()
    finally:  # where it is not process 1, the kernel will not do this
        for job in runner.jobs:
            runner.do_stop(job)
        while adopts and (orphans := children()):
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        os._exit(0)


def children() -> list[int]:
    with open(f"/proc/self/task/{os.getpid()}/children") as listing:
        return [int(pid) for pid in listing.read().split()]


if __name__ == "__main__":
    main()
