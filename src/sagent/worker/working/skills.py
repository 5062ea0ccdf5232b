"""Skills: folders whose SKILL.md says when to read it. A Worker gets names and descriptions, and reads the rest."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.error import YAMLError

from sagent.text import fitting, listed, one_line, storable
from sagent.worker.run import Run

_PLACES = (".agents/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---[ \t]*(?:\r?\n|\Z)", re.DOTALL)
_ONE_LINE_FIELD = re.compile(r"^([\w-]+:[ \t]+)([^\s|>].*)$(?!\n[ \t])", re.MULTILINE)
_LONGEST_DESCRIPTION, _LONGEST_HEAD = 1024, 20_000


class Broken(Exception):
    pass


@dataclass(frozen=True)
class Skill:
    name: str
    description: str  # empty: only a person is to start it
    file: Path


def read_skill(file: Path, content: bytes) -> Skill:
    if not (head := _FRONT_MATTER.match(content[:_LONGEST_HEAD].decode("utf-8-sig", errors="replace"))):
        raise Broken("it does not begin with front matter between two lines of ---")
    try:
        try:
            fields = YAML(typ="base", pure=True).load(head[1])
        except YAMLError:
            fields = YAML(typ="base", pure=True).load(_ONE_LINE_FIELD.sub(_quoted, head[1]))
    except (YAMLError, RecursionError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        raise Broken(
            f"line {line} is not YAML: {getattr(error, 'problem', error)}. Text with a colon needs quotes"
        ) from None
    description = fields.get("description") if isinstance(fields, dict) else None
    if not (isinstance(description, str) and description.strip()):
        raise Broken("it has no description")
    is_manual = str(fields.get("disable-model-invocation")).lower() == "true"
    name = one_line(str(fields.get("name") or file.parent.name), 64)
    return Skill(storable(name), "" if is_manual else storable(one_line(description, _LONGEST_DESCRIPTION)), file)


def _quoted(field: re.Match[str]) -> str:
    """People write text that YAML takes for more: `[file] [format]`, or `Use when: …`."""
    value = field[2].strip()
    if re.fullmatch(r"""(".*"|'.*'|true)(\s#.*)?""", value, re.IGNORECASE):
        return field[0]
    return field[1] + json.dumps(value, ensure_ascii=False)


def files_under(root: Path) -> Iterator[Path]:
    """Each folder's SKILL.md, whether or not it has one."""
    for place in (root / place for place in _PLACES):
        if os.access(place, os.R_OK) and place.is_dir():
            folders = (folder for folder in sorted(place.iterdir()) if not folder.name.startswith("."))
            yield from (folder / "SKILL.md" for folder in folders if os.path.isdir(folder))


def examine(*roots: Path) -> Iterator[tuple[Path, Skill | str]]:
    """Each skill on disk, or what is wrong with it."""
    for file in (file for root in roots for file in files_under(root)):
        try:
            with open(file if file.is_file() else os.devnull, "rb") as opened:
                yield file, read_skill(file, opened.read(_LONGEST_HEAD)) if file.is_file() else "there is no such file"
        except (Broken, OSError) as error:
            yield file, str(error)


async def gather(run: Run) -> list[Skill]:
    """Those of its base commit; and for the owner's tasks, those of the checkout and the home folder too."""
    task, worktree, found = run.task, run.workspace.path, list[Skill]()
    if task.repo and (paths := sorted(await run.workspace.find([f"{place}/[!.]*/SKILL.md" for place in _PLACES]))):
        for path, content in (await run.repo.read(run.base, paths)).items():
            try:
                found.append(read_skill(worktree / path, content or b""))
            except Broken:
                continue
    if task.is_the_owners:
        home, checkout = Path(task.origin.shell["HOME"]), Path(task.repo) if task.repo else None
        for file, skill in examine(*filter(None, [checkout]), home):
            folder = file.parent.resolve()
            # A link that came with the repository must not open any other folder to the sandbox.
            is_astray = (
                checkout and file.is_relative_to(checkout) and not folder.is_relative_to(checkout / file.parts[-4])
            )
            if isinstance(skill, Skill) and not is_astray and skill.name not in (each.name for each in found):
                found.append(Skill(skill.name, skill.description, run.workspace.show(folder) / file.name))
    return [skill for skill in {skill.name: skill for skill in reversed(found)}.values() if skill.description][::-1]


def describe(skills: list[Skill], worktree: Path, tokens: int) -> str:
    def where(skill: Skill) -> Path:
        return skill.file.relative_to(worktree) if skill.file.is_relative_to(worktree) else skill.file

    lines = fitting((f"{skill.name} ({where(skill)}): {skill.description}" for skill in skills), tokens)
    if rest := skills[len(lines) :]:
        lines.append(f"Also: {listed([str(where(skill)) for skill in rest], 50)}")
    return "\n".join(["Where one fits your task, read its file first, and follow it.", *lines]) if skills else ""
