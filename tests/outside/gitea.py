"""A real Gitea, on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2
from harness import poll

PEOPLE = ("olga", "ana", "eve", "bot")
_PASSWORD = "a-password-for-tests"
_CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {root}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = error
"""


@contextmanager
def running_gitea(root):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (root / "app.ini").write_text(_CONFIG.format(root=root, port=port))
    gitea, env = [shutil.which("gitea"), "-c", root / "app.ini"], {"HOME": str(root), "PATH": os.environ["PATH"]}
    first = f"admin user create --admin --username olga --email o@example.com --password {_PASSWORD}"
    for command in ("migrate", first):
        subprocess.run([*gitea, *command.split()], env=env, check=True, capture_output=True)
    with subprocess.Popen([*gitea, "web"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT) as server:
        try:
            yield Gitea(f"http://127.0.0.1:{port}")
        finally:
            server.kill()


class Gitea:
    def __init__(self, url):
        self.url, self._client, self._projects = url, httpx2.Client(trust_env=False, timeout=60), 0
        poll(self._is_up)
        for name in PEOPLE[1:]:
            account = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
            self.call("olga", "POST", "admin/users", must_change_password=False, **account)
        scopes = ["write:repository", "write:issue", "read:user"]  # those that the guide names
        self.tokens = {
            name: self.call(name, "POST", f"users/{name}/tokens", name="t", scopes=scopes)["sha1"]
            for name in ("olga", "bot")
        }

    def call(self, who, method, path, **body):
        answer = self._client.request(method, f"{self.url}/api/v1/{path}", auth=(who, _PASSWORD), json=body or None)
        assert answer.is_success, (answer.status_code, answer.text)
        return answer.json() if answer.content else None

    def project_of(self, repo):
        self._projects += 1
        name = self.call("olga", "POST", "user/repos", name=f"app{self._projects}")["full_name"]
        project = Project(self, name)
        for who in ("ana", "bot"):
            project.call("olga", "PUT", f"collaborators/{who}", permission="write")
        repo.git("push", "-q", project.git_url, "main")
        poll(lambda: not self.call("olga", "GET", f"repos/{name}")["empty"])
        return project

    def _is_up(self):
        try:
            return self._client.get(f"{self.url}/api/healthz").is_success
        except httpx2.TransportError:
            return False


class Project:
    def __init__(self, gitea, name):
        self.gitea, self.name = gitea, name
        self.git_url = f"{gitea.url.replace('://', f'://olga:{_PASSWORD}@')}/{name}.git"

    def call(self, who, method, path, **body):
        return self.gitea.call(who, method, f"repos/{self.name}/{path}", **body)

    def get(self, path):
        return self.call("olga", "GET", path)

    def said_in(self, number):
        """By sagent."""
        bodies = (comment["body"] for comment in self.get(f"issues/{number}/comments"))
        return [body.partition("\n\n<!--")[0] for body in bodies if "<!-- sagent" in body]

    def head_of(self, number):
        return self.get(f"pulls/{number}")["head"]["sha"]

    def fail_check(self, number, why):
        self.call("olga", "POST", f"statuses/{self.head_of(number)}", state="failure", context="ci", description=why)

    def review(self, who, number, text, path="calc.py"):
        comments = [{"path": path, "new_position": 2, "body": text}]
        self.call(who, "POST", f"pulls/{number}/reviews", event="REQUEST_CHANGES", body="See below.", comments=comments)

    def merge(self, number):
        def is_merged():
            with suppress(AssertionError):  # Gitea refuses while it is still looking for conflicts
                self.call("olga", "POST", f"pulls/{number}/merge", Do="squash")
            return self.get(f"pulls/{number}")["merged"]

        poll(is_merged)
