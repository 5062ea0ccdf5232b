"""Real NATS servers on loopback, and machines that join through them."""

import base64
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import nkeys
from harness import poll

PROGRAM = shutil.which("nats-server") or "/usr/sbin/nats-server"


class Nats:
    def __init__(self, folder, nodes=1, settings="", scheme="nats://"):
        self.folder, self.nodes = folder, []
        with ExitStack() as held:
            ports = [
                held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2 * nodes)
            ]
        self.url = ",".join(f"{scheme}127.0.0.1:{port}" for port in ports[:nodes])
        routes = ", ".join(f"nats://127.0.0.1:{port}" for port in ports[nodes:])
        for node in range(nodes):
            cluster = f"cluster {{ name: c, listen: 127.0.0.1:{ports[nodes + node]}, routes: [{routes}] }}"
            (folder / f"n{node}.conf").write_text(
                f"server_name: n{node}\nlisten: 127.0.0.1:{ports[node]}\n"
                f'jetstream {{ store_dir: "{folder}/n{node}" }}\n{cluster * (nodes > 1)}\n{settings}\n'
            )
            self.nodes.append(None)

    def __enter__(self):
        for node in range(len(self.nodes)):
            self.start(node)
        if len(self.nodes) > 1:
            poll(lambda: any("new JetStream cluster metadata leader" in self.log(n) for n in range(len(self.nodes))))
        return self

    def __exit__(self, *_):
        for node in range(len(self.nodes)):
            self.kill(node)

    def start(self, node):
        with (self.folder / f"n{node}.log").open("w") as log:
            self.nodes[node] = subprocess.Popen([PROGRAM, "-c", self.folder / f"n{node}.conf"], stderr=log)
        poll(lambda: "Server is ready" in self.log(node))

    def kill(self, node):
        self.nodes[node].kill()
        self.nodes[node].wait()

    def log(self, node):
        return (self.folder / f"n{node}.log").read_text()

    def machine(self, world, name, *flags, inviting=(), wait=True):
        machine = Machine(world, name, world.json("machine", "invite", name, "--nats", self.url, *inviting)["code"])
        return machine.join(machine.code, *flags, wait=wait)

    def take_over(self, world):
        """From now on every task that can run elsewhere does."""
        world.standing_config = '\n[machines]\ndefault = "box"\n'
        world.configure("")
        world.machine = self.machine(world, "box", "--slots", "8")
        world.on_new_repo = lambda repo: world.run("machine", "allow", "box", cwd=repo.path, code=None)


class Key:
    """An operator's, account's or user's, as `nsc` makes them."""

    def __init__(self, prefix):
        self.seed = nkeys.encode_seed(os.urandom(32), prefix)
        self.pair = nkeys.from_seed(self.seed)
        self.name = self.pair.public_key.decode()

    def vouch_for(self, key, **claims):
        word = lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")  # noqa: E731
        parts = (
            {"typ": "JWT", "alg": "ed25519-nkey"},
            {"iss": self.name, "sub": key.name, "nats": claims | {"version": 2}},
        )
        signed = b".".join(word(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + word(self.pair.sign(signed))).decode()


class Operator:
    """The settings of a server with one account, and credentials files for it."""

    NO_LIMITS = dict.fromkeys(("subs", "data", "payload"), -1)

    def __init__(self):
        operator = Key(nkeys.PREFIX_BYTE_OPERATOR)
        system, self.account = Key(nkeys.PREFIX_BYTE_ACCOUNT), Key(nkeys.PREFIX_BYTE_ACCOUNT)
        limits = self.NO_LIMITS | dict.fromkeys(("conn", "disk_storage", "streams", "consumer"), -1)
        accounts = {
            system.name: operator.vouch_for(system, type="account"),
            self.account.name: operator.vouch_for(self.account, type="account", limits=limits),
        }
        self.settings = (
            f"operator: {operator.vouch_for(operator, type='operator')}\nsystem_account: {system.name}\n"
            f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}"
        )

    def credentials(self):
        user = Key(nkeys.PREFIX_BYTE_USER)
        parts = {
            "NATS USER JWT": self.account.vouch_for(user, type="user", **self.NO_LIMITS),
            "USER NKEY SEED": user.seed.decode(),
        }
        return "".join(f"-----BEGIN {name}-----\n{part}\n------END {name}------\n\n" for name, part in parts.items())


class Machine:
    """With folders of its own, and none of the daemon's variables."""

    def __init__(self, world, name, code):
        self.world, self.name, self.code, self.home = world, name, code, world.root / name
        self.home.mkdir(exist_ok=True)
        self.env = {name: None for name in world.env if name.startswith("SAGENT_")} | {"SAGENT_HOME": str(self.home)}

    def join(self, *arguments, wait=True):
        with (self.home / "join.log").open("a") as log:
            self.process = self.world.spawn("machine", "join", *arguments, env=self.env, stdout=log, stderr=log)
        if wait:
            poll(lambda: self.view["connected"] or self.process.poll() is not None)
            assert self.process.poll() is None, self.said
        return self

    @property
    def view(self):
        return next(view for view in self.world.ask("machine.every") if view["name"] == self.name)

    @property
    def said(self):
        return (self.home / "join.log").read_text()

    @property
    def workspaces(self):
        return sorted(folder.name.partition("-")[0] for folder in self.home.glob("machine/*/work/t*"))

    def kill(self):
        self.process.kill()
        self.process.wait()
