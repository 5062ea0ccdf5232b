"""Installed outside the checkout, it does the main job. The dependencies are borrowed, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import harness
import pytest
from harness import ADDS, FIX, FIXED, done

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.cold


@pytest.mark.slow
def test_a_wheel_holds_everything(world, monkeypatch):
    venv, uv = world.root / "venv", [sys.executable, "-m", "uv", "--quiet", "--offline", "--no-cache"]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", world.root], cwd=ROOT, check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--no-deps", "--python", venv, *world.root.glob("*.whl")], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.setattr(harness, "SAGENT", str(venv / "bin/sagent"))

    assert world.run("send", "hello").stdout == "Hello.\n"
    world.run("tasks", "merge", world.task("Fix add", FIX, done(), check=ADDS)["id"])

    assert world.repo.read("calc.py") == FIXED
    where = subprocess.run([venv / "bin/python", "-c", "import sagent; print(sagent.__file__)"], capture_output=True)
    assert where.stdout.startswith(bytes(venv))


def shim_uv(world):
    """uv is the outside here: it only records what it is asked, and makes a venv that prints its arguments."""
    world.shim("python3", "exit 0")
    world.shim(
        "uv",
        f'echo "$PWD $*" >> {world.root}/asked\ntest "$1" = venv || exit 0\nfor venv; do :; done\n'
        f'mkdir -p "$venv/bin"; ln -s {shutil.which("true")} "$venv/bin/python"\n'
        f'printf \'#!/bin/sh\\nprintf "%%s|" "$PWD" "$@"\' > "$venv/bin/sagent"; chmod +x "$venv/bin/sagent"',
    )


def test_the_installer_installs_once_and_hands_its_arguments_on(world):
    shim_uv(world)

    for _ in range(2):
        ran = subprocess.run(
            [ROOT / "install.sh", "send", "two words"], cwd=world.repo.path, env=world.env, capture_output=True
        )
        assert ran.stdout.decode() == f"{world.repo.path}|send|two words|"

    _, install = (world.root / "asked").read_text().splitlines()
    assert install.startswith(f"{ROOT} pip install") and install.endswith("-c constraints.txt .")
    assert os.access(world.root / "home/.local/bin/sagent", os.X_OK)


def test_an_install_on_an_older_python_is_rebuilt_with_its_extras_once_there_is_a_newer(world):
    venv = world.root / "home/.local/share/sagent/venv"
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").symlink_to(shutil.which("false"))
    (venv / "extras").write_text("mcp\n")
    for program in ("python3", "python3.15", "uv"):
        world.shim(program, "exit 1")

    refused = subprocess.run([ROOT / "install.sh"], env=world.env, capture_output=True, text=True)
    assert refused.returncode == 1 and "Python 3.15" in refused.stderr
    assert (venv / "bin/python").exists()

    world.shim("python3", "exit 0")
    world.shim("uv", 'for venv; do :; done; test "$1" = venv && mkdir "$venv"')  # and then the download fails
    assert subprocess.run([ROOT / "install.sh"], env=world.env, capture_output=True).returncode == 1
    assert (venv / "bin/python").exists()

    shim_uv(world)
    subprocess.run([ROOT / "install.sh"], env=world.env, check=True, capture_output=True)
    made, install = (world.root / "asked").read_text().splitlines()
    assert made.endswith(f"/python3 {venv}") and install.endswith(".[mcp]")
    assert list(venv.parent.iterdir()) == [venv]
