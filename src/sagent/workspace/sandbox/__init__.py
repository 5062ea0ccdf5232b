"""The operating system's sandbox: bubblewrap on Linux, Seatbelt on macOS."""

import sys

from sagent.workspace.sandbox import bubblewrap, seatbelt
from sagent.workspace.sandbox.view import Sandbox, Unconfined


def choose(enabled: bool) -> Sandbox:
    if not enabled:
        return Unconfined()
    return seatbelt.Seatbelt() if sys.platform == "darwin" else bubblewrap.Bubblewrap()
