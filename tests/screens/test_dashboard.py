from html.parser import HTMLParser

import pytest
from harness import BUGGY, FIX, FIXED, Hold, bash, done, write

from sagent.errors import SagentError
from sagent.scripted.script import Answer, call


@pytest.fixture
def busy(world):
    world.repo.commit({"calc.py": FIXED, ".sagent.toml": 'check = "grep + calc.py || { echo add is wrong; exit 1; }"'})
    world.task("Document add", bash("seq 30"), write("calc.py", '"""Sums."""\n' + FIXED), done("Added a docstring."))
    world.task("Speed add up", write("calc.py", BUGGY), done("It is faster now."))
    world.task("Rename add", call("ask", question="To sum or to plus?"), done("Left as it is."))
    world.start("Profile add", call("bash", command="sleep 600", wait=600), Hold(done()))
    return world


@pytest.mark.parametrize("size", [(80, 24), (200, 30)])
async def test_every_pane_at_two_sizes(busy, screen, size):
    async with screen("dashboard", size) as board:
        name = "dashboard-{}x{}".format(*size)
        await board.press("down", "down")
        await board.matches(f"{name}-failed")
        await board.press("up", "2")
        await board.matches(f"{name}-transcript")
        await board.press("d")
        await board.matches(f"{name}-diff")


async def test_acting_filtering_folding_and_clicking(busy, screen):
    async with screen("dashboard", (120, 40)) as board:
        await board.sees("To sum or to plus?")
        await board.press("t")
        await board.enter("Neither")
        await board.sees("Left as it is.")

        await board.press("slash", *"prof app", "enter")
        await board.sees("bash sleep 600")
        assert [task["id"] for task in board.app.screen.list.items] == ["t4"]
        await board.press("s")
        await board.sees("■ stopped")
        await board.press("r")
        await board.sees("Interrupted")
        await board.press("X", "escape")
        await board.sees("- dropped")

        await board.pilot.click("#feed", offset=(8, 0))
        await board.press("2", "enter")
        await board.sees("▸ [exit 0]  31 lines")
        await board.pilot.click("DetailPane", offset=(8, 2))
        await board.sees("▾ [exit 0]", "  29\n")
        await board.press("escape", "ctrl+p")
        await board.type("merge")
        await board.sees("Merge t1")
        await board.press("enter")
        await board.sees("✓ merged")
        await board.press("ctrl+p", *"light")
        await board.sees("Light or dark theme")
        await board.press("enter")
        await board.until(lambda: not board.app.current_theme.dark)
    assert busy.requests_of("Rename add")[1].news.endswith("Neither")


async def test_empty_and_help(world, screen):
    async with screen("dashboard") as board:
        await board.press("m", "enter", "2", "down")
        await board.matches("dashboard-empty")
        await board.press("question_mark")
        await board.matches("help")


async def test_the_cursor_stays_with_its_task_as_rows_move(world, screen):
    world.start("First", Hold(done()))
    async with screen("dashboard") as board:
        await board.sees("First")
        world.start("Second", Hold(done()))
        await board.sees("Second")

        await board.press("s")

        await board.sees("■ stopped")
    assert [world.show(id)["state"] for id in ("t1", "t2")] == ["stopped", "working"]


async def test_a_replay_steps_through_both_sides(world, screen):
    world.worker("Fix add", FIX, done("It subtracted."))
    world.route(lambda _: call("start_task", title="Fix add"), then="Started t1.")
    world.run("send", "fix add")
    world.wait("t1")
    world.run("tasks", "merge", "t1")
    story = world.json("tasks", "replay", "t1")
    sides = [[step["label"] for step in story["steps"] if step["side"] == side] for side in ("people", "agent")]
    assert sides == [
        ["you", "t1 started", "sagent", "result", "t1 merged"],
        ["is told", "calls edit", "gets", "calls report", "gets"],
    ]

    async with screen("", story=story) as replay:
        await replay.matches("replay-first")
        await replay.press("end", "left")
        await replay.sees("step 9 of 10", "t1 ready", "calls report")


def test_a_replays_page_is_self_contained_and_its_text_stays_text(world):
    attack = '</pre><script>alert(1)</script><img src="x">'
    world.task(f"Fix {attack}", Answer(attack) + bash(f"echo '{attack}'"), done(attack))
    tags, words = [], []

    class Reader(HTMLParser):
        handle_data = words.append

        def handle_starttag(self, tag, attributes):
            tags.extend([tag, *(name for name, _ in attributes)])

    world.run("tasks", "replay", "t1", "--html", str(world.root / "t1.html"))
    Reader().feed((world.root / "t1.html").read_text())

    assert not {"script", "img", "link", "src", "href"} & set(tags)
    assert sum(attack in text for text in words) >= 6


async def test_a_key_meant_for_a_row_that_has_gone_does_not_hit_the_next(world, screen, monkeypatch):
    monkeypatch.setattr("sagent.tui.dashboard._SETTLING_SECONDS", 60)
    for name in "ab":
        world.task(f"Add {name}", write(name, name), done())
    async with screen("dashboard") as board:
        await board.press("d")
        await board.sees("esc back")
        world.run("tasks", "merge", "t1")
        await board.sees("✓ merged")

        await board.press("m", "d")

        await board.sees("▾ b")
    assert world.show("t2")["state"] == "ready"
    with pytest.raises(SagentError, match="newer commit"):
        world.ask("tasks.merge", id="t2", commit="0" * 40)


async def test_schedules_runs_and_monitors_are_shown_and_a_proposal_takes_one_key(world, screen):
    world.run("monitor", "add", "bugs", "--source", "logs")
    world.route(lambda _: call("propose", command="schedule add nightly --every 1h --check 'echo [red'"))
    world.run("send", "check it each hour")
    async with screen("dashboard") as view:
        await view.sees("? confirm", "outside the sandbox", "monitors logs")

        await view.press("y")
        await view.sees("schedules and monitors (2)", "every 1h")
        await view.pilot.pause(0.9)
        await view.press("down", "down")
        await view.sees("r run now")
        await view.press("r")
        await view.sees("Told you, in f2.", "! notice")
        await view.press("s")
        await view.sees("paused")


async def test_why_undo_the_audit_and_the_pause_are_on_the_dashboard(world, screen):
    world.task("Fix add", FIX, write("more", ""), done())
    async with screen("dashboard", size=(120, 36)) as view:
        await view.press("4")
        await view.sees("awaits your merge")

        await view.press("u")
        await view.sees("Rewind t1 to which step?", "files  edit")
        await view.enter("1")
        await view.until(lambda: world.show("t1")["changes"]["files"] == 1)
        await view.sees("■ stopped")
        await view.press("P")
        await view.sees("PAUSED")
        view.app._acting.command("/audit")
        await view.sees("paused everything")


async def test_merging_with_no_passing_check_is_confirmed_first(world, screen):
    world.task("Fix add", FIX, call("report", outcome="blocked", summary="Half of it."))
    async with screen("dashboard") as view:
        for answer, then in (("no", "Nothing was done"), ("yes", "t1 merged into main")):
            assert world.show("t1")["state"] == "failed"
            await view.press("M")
            await view.sees("Merge t1? Type yes")
            await view.enter(answer)
            await view.sees(then)
