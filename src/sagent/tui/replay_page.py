"""A replay as one self-contained page. It has no script, and its policy would let none run."""

from html import escape

from sagent.protocol import Json
from sagent.text import printable
from sagent.tui.replay import SIDES, readable

_FOLDED_LINES = 8
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
main { display: grid; grid-template-columns: 1fr 1fr; gap: .4rem 1.5rem }
h1 { font-size: 1.4rem } h2 { font-size: 1rem; margin: 0; opacity: .6 }
details { min-width: 0; padding: .3rem .7rem; border-left: 3px solid #8886; background: #8881 }
.people { grid-column: 1; border-color: #2f81f7 } .agent { grid-column: 2 }
summary { cursor: pointer; font-weight: 600 } time { font-weight: 400; opacity: .6; margin-right: .5rem }
pre { margin: .3rem 0; white-space: pre-wrap; overflow-wrap: anywhere; font: 13px/1.4 ui-monospace, monospace }
</style>
"""


def page(story: Json) -> str:
    title = _text(f"{story['id']} {story['title']} ({story['state']})")
    parts = [
        _HEAD,
        f"<title>{title}</title><h1>{title}</h1><main>",
        *(f"<h2>{name.capitalize()}</h2>" for name in SIDES.values()),
    ]
    for row, step in enumerate(story["steps"], start=2):
        text = readable(step)
        is_open = step["side"] == "people" or text.count("\n") < _FOLDED_LINES
        parts.append(
            f'<details class="{_text(step["side"])}" style="grid-row: {row}"{" open" if is_open else ""}>'
            f"<summary><time>{_text(step['at'][11:19])}</time>{_text(step['label'])}</summary><pre>{_text(text)}</pre></details>"
        )
    return "\n".join([*parts, "</main></html>\n"])


def _text(text: str) -> str:
    return escape(printable(text))
