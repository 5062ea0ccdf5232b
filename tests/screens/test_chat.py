import pytest
from harness import ADDS, FIX, FIXED, Hold, done
from textual import events

from sagent.scripted.script import Answer, call
from sagent.tui.conversation import Card

NASTY = '[/b] [bold] ["a"] [@click=app.quit]x[/] <T> &#8238; \x1b[2J\x1b]0;x\x07 <http://x/%1B%5B2J> [unclosed'


async def test_asking_answering_and_merging_on_cards(world, screen):
    world.worker("Fix add", hold := Hold(FIX), call("ask", question="Keep the name?"), done("It subtracted."))
    world.repo.commit({".sagent.toml": 'check = "grep -q + calc.py"'})
    world.route(lambda _: call("start_task", title="Fix add"), then="Started **t1**:\n\n- it fixes `add`")
    async with screen() as chat:
        await chat.matches("chat-empty")
        await chat.enter("fix add 加法")
        await chat.matches("chat-working")
        hold.released.set()
        await chat.sees("Keep the name?")
        await chat.press("tab")
        await chat.matches("chat-question")
        await chat.press("y")
        await chat.matches("chat-result")
        await chat.press("tab")
        await chat.sees("X drop")
        await chat.press("d")
        await chat.sees("return a + b")
        await chat.press("escape")
        await chat.sees("X drop", "It subtracted.")
        await chat.press("m")
        await chat.sees("✓ merged", "all is quiet")

        assert len(chat.app.screen.query(Card)) == 1
    assert (world.repo.read("calc.py"), len(world.router_requests)) == (FIXED, 2)
    assert world.requests_of("Fix add")[2].news.endswith("Yes.")


async def test_the_composer_completes_remembers_and_takes_pastes_whole(world, screen):
    world.task("Fix add", FIX, done(), done("Again."), check=ADDS)
    pasted = "\r\n".join(f"line {number}\x1b[31m" for number in range(200))
    async with screen() as chat:
        composer = chat.app.screen.composer
        await chat.enter("@t1 once more")
        await chat.sees("Again.")
        for typed, completed in (("/mer", "/merge "), ("", "/merge t1 ")):
            await chat.press(*typed, "tab")
            await chat.until(lambda completed=completed: composer.text == completed)
        await chat.press("up")
        assert composer.text == "@t1 once more"
        await chat.press("down", "enter")
        await chat.sees("t1 merged into main")

        chat.app.post_message(events.Paste(pasted))
        for key in [
            events.Key(key, character)
            for key, character in (("enter", "\r"), ("tab", "\t"), ("m", "m"), ("enter", "\r"))
        ]:
            chat.app.post_message(key)  # as from a terminal that does not mark pastes
        await chat.until(lambda: composer.text.endswith("line 199\n\tm\n"))
        assert world.router_requests == []
        await chat.pilot.pause(0.05)
        await chat.press("enter")
        await chat.sees("Hello.")

    assert world.router_requests[0].news.endswith("line 198\nline 199\n\tm")


async def test_outside_text_stays_text_on_every_screen(world, screen):
    world.route(lambda _: Answer(NASTY))
    title = "[/b] [bold] <T>"
    world.task(title, Answer(NASTY) + call("write", path="[red]a", content=NASTY), done(NASTY), check="echo '[/b]'")
    world.repo.write({"[red]a": "in the way"})
    async with screen(size=(120, 40)) as chat:
        await chat.enter("[/]")
        await chat.until(lambda: chat.text.count('["a"] [@click=app.quit]x[/] <T> &#8238;') == 2)
        await chat.press("tab")
        await chat.sees("X drop")
        for keys, expected in [
            (["m"], "edits to [red]a"),
            (["ctrl+t"], "[@click=app.quit]"),
            (["2"], "write [red]a"),
            (["3"], "]0;x"),
            (["t"], "Tell t1"),
            (["escape", "p", "end"], "what people saw"),
        ]:
            for key in keys:
                await chat.press(key)
            await chat.sees(expected, title)
            assert not set(chat.text) & set("\x1b\x07\u202e")


async def test_two_terminals_go_on_through_a_restart_with_nothing_lost_or_doubled(world, screen):
    world.route(lambda news: Answer(f"Heard {news.split()[-1]}."))
    async with screen() as first, screen() as second:
        await first.enter("apple")
        await second.sees("apple", "Heard apple.")
        await first.type("half a thou")
        world.kill_daemon()
        world.run("send", "pear")
        await first.sees("Heard pear.")
        world.run("daemon", "stop")
        await first.sees("The daemon has stopped.")
        await first.enter("ght")

        for chat in (first, second):
            await chat.sees("half a thought", "Heard thought.", "all is quiet")
            assert [chat.text.count(f"Heard {word}.") for word in ("apple", "pear", "thought")] == [1, 1, 1]


async def test_a_message_that_is_refused_returns_to_the_composer(world, screen):
    async with screen() as chat:
        world.configure("[workers\n")
        await chat.press(*"my words", "enter")

        await chat.until(lambda: "not valid TOML" in " ".join(chat.text.split()))  # the path decides where it wraps
        assert chat.app.screen.composer.text == "my words"


async def test_opening_shows_what_happened_since_and_earlier_pages_load(world, screen):
    for number in range(30):
        world.ask("chat.send", text=f"message {number}")
    async with screen() as chat:
        await chat.sees("message 29")
        await chat.until(lambda: world.ask("screens.opening")["seen"])
    world.endpoint.key = "another"
    world.task("Fix add", FIX, done())
    world.restart()
    world.endpoint.key = None
    world.run("tasks", "resume", "t1")
    world.wait("t1")

    async with screen() as chat:
        await chat.matches("chat-since")
        for _ in range(40):
            await chat.press("pageup")
            await chat.pilot.pause(0.02)
            if "message 0" in chat.text:
                break
        await chat.sees("message 0")
        world.ask("chat.send", text="the newest")
        await chat.until(lambda: len(chat.app.screen.query("Said")) == 62)
        await chat.pilot.pause()
        assert "message 0" in chat.text  # it follows new output only from the bottom


async def test_typing_on_a_card_is_typing_and_never_a_move(world, screen):
    world.task("Fix add", FIX, done())
    async with screen() as chat:
        await chat.press("tab")
        await chat.sees("X drop")

        chat.burst("hm ok")

        await chat.until(lambda: chat.app.screen.composer.text == "hm ok")
    assert world.show("t1")["state"] == "ready"


@pytest.mark.parametrize("start", ["chat", "dashboard"])
async def test_keys_typed_ahead_of_a_dialog_go_into_it_and_a_cancelled_draft_is_kept(world, screen, start):
    world.task("Choose", call("ask", question="Red?"), lambda request: done(request.news.split("\n")[-1]))
    async with screen(start) as view:
        for typed, draft in (("tno X", "no X"), ("tyz", "no Xyz")):
            await view.press(*["tab"] * (start == "chat"))
            await view.sees("X drop")
            view.burst(typed)
            await view.sees(draft, "Answer t1")
            await view.press("escape" if draft == "no X" else "enter")
            await view.until(lambda: "Answer t1" not in view.text)

        await view.until(lambda: world.show("t1")["summary"] == "no Xyz")


async def test_a_chat_that_is_opened_late_has_missed_nothing(world, screen):
    async with screen("dashboard") as view:
        world.run("send", "meanwhile")
        world.task("Fix add", FIX, done())
        await view.sees("✓ ready")

        await view.press("ctrl+t")
        await view.enter("/copy")

        await view.sees("meanwhile", "Hello.", "t1 Fix add")
        await view.until(lambda: view.app.clipboard == "Hello.")
