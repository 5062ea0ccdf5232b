"""The macOS sandbox. It has no mounts and no loopback of its own, so a task gets a range of ports instead."""

import os
from collections.abc import Sequence
from pathlib import Path

from sagent.workspace.sandbox.view import View

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/opt", "/nix/store", "/private/etc", "/private/var/db/timezone", "/private/var/select"),
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/dyld"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
)
# Everything not named is denied: the keychain and other Mach services, every Unix socket, and every other process.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty ipc-posix-sem file-read-metadata)
(allow sysctl-read
  (sysctl-name-regex #"^(hw|machdep|vm|sysctl)\\.|^kern\\.(os|version|hostname|argmax|max|usrstack|boot)"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/ptmx") (subpath "/dev/fd"))
"""


class Seatbelt:
    confines, isolates = True, False

    def wrap(self, argv: Sequence[str], view: View) -> list[str]:
        rules = [
            *(("allow file-read*", path) for path in (*map(Path, _SYSTEM), *view.readable)),
            *(("allow file-read* file-write*", path) for path in (view.temporary, *view.writable)),
            *(("deny file-read* file-write*", path) for path in view.hidden),
            *(("deny file-write*", path) for path in view.replaced),
        ]
        # The last rule that matches wins. Paths go in as parameters, so that none can be read as part of a rule.
        ordered = sorted(((rule, os.path.realpath(path)) for rule, path in rules), key=lambda pair: pair[1].count("/"))
        profile = _BASE + "".join(f'({rule} (subpath (param "P{n}")))\n' for n, (rule, _) in enumerate(ordered))
        for port in view.ports:
            profile += f'(allow network-bind network-inbound (local ip "localhost:{port}"))\n'
            profile += f'(allow network-outbound (remote ip "localhost:{port}"))\n'
        parameters = [f"-DP{n}={path}" for n, (_, path) in enumerate(ordered)]
        return ["/usr/bin/sandbox-exec", "-p", profile, *parameters, "--", *argv]

    def fix(self, error: str) -> str:
        return "Tasks can run unconfined in one repository with `sagent config set --here sandbox off`."
