"""The person's own shell, in a task's worktree."""

import os
import signal
import subprocess

from sagent.client import Client
from sagent.protocol import Json
from sagent.text import printable


def take_over(client: Client, id: str) -> Json:
    """It is handed back however the shell ends."""
    task = client.call("steps.take", id=id)
    if os.isatty(1):
        print(printable(f"{task['id']} is yours, in {task['worktree']}\nLeave this shell to hand it back."), flush=True)
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # a Ctrl-C meanwhile is the shell's
    try:
        env = os.environ | {"SAGENT_TASK": task["id"], "PWD": task["worktree"]}
        subprocess.run([os.environ.get("SHELL") or "/bin/sh"], cwd=task["worktree"], env=env, check=False)
    finally:
        signal.signal(signal.SIGINT, interrupt)
        handed: Json = client.call("steps.hand_back", id=id)
    return handed
