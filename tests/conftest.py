import asyncio
import inspect
import os
import shutil

import pytest
from harness import World
from hypothesis import settings

from sagent.scripted.endpoint import ScriptedEndpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=80)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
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


@pytest.fixture
def world(request, tmp_path_factory, endpoint):
    world = World(tmp_path_factory.mktemp("w").resolve(), endpoint, forked=not request.node.get_closest_marker("cold"))
    yield world
    world.close()
    logs = "".join(log.read_text() for log in world.home.glob("state/daemon.*") if log.suffix in (".log", ".stderr"))
    assert "Traceback" not in logs, logs
