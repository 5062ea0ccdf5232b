"""The sample repository, and what the scripted model does in it."""

import re

from sagent.scripted.script import Answer, Request, call

WISH = "Totals are off by a cent, slugs keep their punctuation, and please add a discount code"

FILES = {
    ".sagent.toml": 'check = "python3 -m unittest -q"\n',
    "prices.py": "def total(prices):\n    return int(sum(prices) * 100) / 100\n",
    "slugs.py": 'def slug(title):\n    return title.lower().replace(" ", "-")\n',
    "test_shop.py": (
        "import unittest\n\nfrom prices import total\nfrom slugs import slug\n\n\nclass Shop(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(total([1, 2]), 3)\n\n"
        '    def test_slug(self):\n        self.assertEqual(slug("Blue Mug"), "blue-mug")\n'
    ),
}


def _done(summary: str) -> Answer:
    return call("report", outcome="done", summary=summary)


_WORK = {
    "Round totals to the cent": [
        call("read", path="prices.py"),
        call("bash", command="python3 -c 'from prices import total; print(total([19.99]))'"),
        call("edit", path="prices.py", old="int(sum(prices) * 100) / 100", new="round(sum(prices), 2)"),
        _done("total() cut off instead of rounding, so 19.99 became 19.98. It now rounds."),
    ],
    "Strip punctuation from slugs": [
        call("read", path="slugs.py"),
        call(
            "write",
            path="slugs.py",
            content='import re\n\n\ndef slug(title):\n    return re.sub(r"\\W", "", title.lower())\n',
        ),
        _done("All tests pass."),  # they do not, and the daemon's own check says so
        Answer("The check is right: that removed the spaces too.")
        + call(
            "edit",
            path="slugs.py",
            old='re.sub(r"\\W", "", title.lower())',
            new='"-".join(re.findall(r"\\w+", title.lower()))',
        ),
        _done("A slug is now the title's words, joined by hyphens."),
    ],
    "Add a discount code": [
        call("bash", command="ls"),
        call("ask", question="Should WELCOME take 10% off?"),
        call("write", path="discounts.py", content='CODES = {"WELCOME": 0.10}\n'),
        _done("Added the code WELCOME, for 10% off. (This script does so whatever you answer.)"),
    ],
}


def script(request: Request) -> Answer:
    if "review" in request.tools:
        return call("review", problems=[])
    if "start_task" not in request.tools:
        title = re.search(r"# Task: (.*)", request.text)
        steps = _WORK.get(title[1] if title else "", [])
        return steps[request.step] if request.step < len(steps) else _done("The script has nothing more for this task.")
    if request.turns[-1].role == "tool":
        return Answer("Started **t1**, **t2** and **t3**. Keep talking if you like: results come here.")
    if request.step == 0:
        return Answer(calls=[("start_task", {"title": title}) for title in _WORK])
    return Answer(
        "I am only a script, and that was all of it. `sagent chat` in a repository of yours has a real model."
    )
