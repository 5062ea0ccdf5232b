"""A few of the workspace's own tests, unchanged, on another machine. `./test.sh --on-machine` does that for any."""

import pytest
from test_repositories import test_submodules_are_there_and_edits_in_them_cannot_pass_unseen  # noqa: F401
from test_sandbox import test_the_workers_git_is_its_own  # noqa: F401
from test_worker import test_stopping_ends_every_process_and_keeps_the_work  # noqa: F401

pytestmark = [pytest.mark.on_machine, pytest.mark.needs("nats-server")]
