"""What a commit changes, and whether that touches the tests that vouch for it."""

import re
from collections.abc import Sequence

from sagent.records.tasks import Changes
from sagent.workspace.repository import FileChange

_TESTS = re.compile(
    r"""(^|/)(tests?|specs?|testing|testdata|__tests__|__snapshots__|__mocks__|e2e)/
      | (^|/)(test[_-][^/]*|tests?\.\w+|[^/]*[._-](tests?|spec)\.\w+|[^/]*Tests?\.\w+)$
      | (^|/)conftest\.py$""",
    re.VERBOSE,
)
_CONFIGURATION = re.compile(
    r"""(^|/)(\.ci|\.github/workflows|\.husky)/
      | (^|/)(noxfile\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|\.coveragerc
            |package\.json|(jest|vitest|vite|playwright|cypress|karma|ava)\.conf[^/]*|\.mocharc[^/]*
            |(GNU)?[Mm]akefile|[Jj]ustfile|Rakefile|\.rspec|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|CMakeLists\.txt
            |phpunit\.xml[^/]*|\.pre-commit-config\.yaml|\.sagent\.toml)$""",
    re.VERBOSE,
)
_SCRIPT = re.compile(r"(?:^|[;&|]|\b(?:sh|bash|source|python[\d.]*|node|ruby|perl) )\s*(?=([\w./-]+))")
_MOST_NAMED = 200


def is_test(path: str) -> bool:
    return bool(_TESTS.search(path))


def summarise(files: Sequence[FileChange], check_commands: Sequence[str]) -> Changes:
    named = {word.removeprefix("./") for command in check_commands for word in _SCRIPT.findall(command)}
    tests = [
        file
        for file in files
        if is_test(file.path)
        or _CONFIGURATION.search(file.path)
        or file.path in named
        or file.path.rpartition("/")[2] in named
    ]
    tests.sort(key=lambda file: ("deleted", "edited", "added").index(file.how))  # the most suspect first
    return Changes(
        len(files),
        sum(file.added for file in files),
        sum(file.removed for file in files),
        tuple(f"{file.how} {file.path}" for file in tests[:_MOST_NAMED]),
    )
