import asyncio
import gc
import inspect
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import World
from hypothesis import settings
from nursery import share_validators
from outside.nats import Nats

from sagent.scripted.endpoint import ScriptedEndpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=80)
settings.load_profile("seeded")

MEMORY = "/dev/shm"
FAILED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--on-machine", action="store_true", help="Run the tasks of every world on another machine.")


def pytest_configure(config):
    config.addinivalue_line("markers", "on_disk: its world is in the usual temporary folder, and never in memory")
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(items):
    """Files go side by side, so that tests that wait overlap with tests that compute. The short ones end the run."""
    files, places = {}, {}
    for item in items:
        files.setdefault(item.path, []).append(item)
    for path, tests in files.items():
        places |= {item: (path.parent.name == "unit", number / len(tests)) for number, item in enumerate(tests)}
    items.sort(key=places.get)


def pytest_collection_finish():
    share_validators()
    gc.freeze()  # or every full collection walks all that the tests have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    item.stash[FAILED] = report.failed or item.stash.get(FAILED, False)
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("here") and item.config.getoption("on_machine"):
        pytest.skip("it is about the daemon's own machine")
    for marker in item.iter_markers("needs"):
        for program in (program for program in marker.args if not shutil.which(program)):
            (pytest.fail if os.environ.get("SAGENT_TEST_EVERYTHING") else pytest.skip)(f"{program} is not installed")


def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
        return True
    return None


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(lambda request: None) as endpoint:
        yield endpoint
    assert endpoint.violations == []


@pytest.fixture(scope="session")
def nats(tmp_path_factory):
    with Nats(tmp_path_factory.mktemp("nats")) as running:
        yield running


def memory_has_room():
    """In a container it is often tiny, or may not hold programs."""
    if not os.access(MEMORY, os.W_OK):
        return False
    found = os.statvfs(MEMORY)
    return found.f_bavail * found.f_frsize > 2 << 30 and not found.f_flag & os.ST_NOEXEC


@pytest.fixture
def world(request, tmp_path_factory, endpoint):
    """Most are made in memory, where files are far cheaper to make, sync and remove. One that fails is kept on disk."""
    cold, on_disk = map(request.node.get_closest_marker, ("cold", "on_disk"))
    kept = tmp_path_factory.mktemp("w").resolve()
    in_memory = not (cold or on_disk) and memory_has_room()
    root = Path(tempfile.mkdtemp(prefix="sagent-test-", dir=MEMORY)).resolve() if in_memory else kept
    passed = False
    try:
        world = World(root, endpoint, forked=not cold)
        if in_memory:
            world.env["TMPDIR"] = tempfile.mkdtemp(dir=root)
        if request.config.getoption("on_machine") or request.node.get_closest_marker("on_machine"):
            request.getfixturevalue("nats").take_over(world)
        yield world
        world.close()
        logs = "".join(
            log.read_text() for log in world.home.glob("state/daemon.*") if log.suffix in (".log", ".stderr")
        )
        logs += "".join(log.read_text() for log in root.glob("*/join.log"))
        assert "Traceback" not in logs, logs
        passed = not request.node.stash.get(FAILED, False)
    finally:
        if in_memory:
            if not passed:
                subprocess.run(["cp", "-a", f"{root}/.", kept])
                print(f"{root} is kept as {kept}")
            remove(root)


def remove(folder):
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # some tests leave folders that cannot be written
        subprocess.run(["chmod", "-R", "u+rwX", folder])
        shutil.rmtree(folder, ignore_errors=True)
