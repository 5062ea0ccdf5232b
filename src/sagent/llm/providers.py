"""The presets, which are data in `providers.toml`."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sagent.network import is_loopback


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str
    key_variable: str = ""
    api: str = "chat"
    light: str = ""
    strong: str = ""
    body: dict[str, Any] = field(default_factory=dict)  # added to every request
    cache_field: str = ""  # takes a name for the conversation, so that its requests meet the same cache
    on_every_reply: dict[str, Any] = field(default_factory=dict)  # demanded on each earlier assistant message
    on_foreign_calls: dict[str, Any] = field(default_factory=dict)  # demanded on another model's tool calls
    window_fix: str = "Give the server a larger context window, or lower models.context_tokens."
    cache_fix: str = "Each step pays for the whole window again: turn prompt caching on, or change provider."
    caveat: str = ""

    @property
    def is_free(self) -> bool:
        """A local server's preset. A custom address on this machine may be a gateway to a dear one."""
        return self.is_local and self.name != "custom"

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.base_url).hostname or "")


PRESETS = {
    name: Provider(name, **facts)
    for name, facts in tomllib.loads(Path(__file__).with_name("providers.toml").read_text("utf-8")).items()
}


def provider_at(base_url: str) -> Provider:
    """The preset at exactly this address, else a plain OpenAI-compatible endpoint."""
    url = base_url.rstrip("/")
    return next((preset for preset in PRESETS.values() if preset.base_url == url), Provider("custom", url))
