"""Which model serves a role, at what address, with which key."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from sagent.config.live import Settings
from sagent.llm.failures import Outage
from sagent.llm.providers import PRESETS, Provider, provider_at
from sagent.sensitive import without_secrets

Role = Literal["router", "worker", "fallback"]
ROLES: tuple[Role, ...] = ("router", "worker", "fallback")

MASK = "[sagent:hidden-key]"
# Anything shorter is a placeholder for a local server, and masking it would mangle ordinary words.
_SHORTEST_SECRET = 12


@dataclass(frozen=True)
class Sourced:
    value: str = ""
    source: str = ""


@dataclass(frozen=True)
class Endpoint:
    provider: Provider = field(hash=False)
    api: str
    model: str
    key: Sourced

    @property
    def url(self) -> str:
        return self.provider.base_url


class Access:
    """Keys are held by address, so that a key never follows a change of address to another provider."""

    def __init__(self, settings: Settings, stored_key: Callable[[str], Awaitable[Sourced]]) -> None:
        self.settings = settings
        self._stored_key = stored_key
        self._keys: dict[str, Sourced] = {}
        self._handed: dict[tuple[str, str], str] = {}
        self._secrets: list[str] = []
        # On the loop's clock: when a call to each address last worked, and until when a fallback stands in.
        self.last_worked: dict[str, float] = {}
        self.resting: dict[Endpoint, float] = {}

    def hand_over(self, env: Mapping[str, str]) -> None:
        """Take in a client's variables."""
        self.settings.hand_over(env)
        offers = [(preset.key_variable, preset.base_url) for preset in PRESETS.values()]
        # A shell's key is for the address that the same shell names, or else the file does: never for another shell's.
        named = env.get("SAGENT_BASE_URL", "").strip().rstrip("/")
        is_new = not any(key == env.get("SAGENT_API_KEY", "").strip() for key in self._handed.values())
        implied = (self._configured_address().value or self._chosen_address().value) if is_new else ""
        for variable, url in [*offers, ("SAGENT_API_KEY", named or implied)]:
            key = env.get(variable, "").strip()
            self.hide(key)
            # A shell that repeats its old key must not undo `sagent setup`.
            if key and url and self._handed.get((variable, url)) != key:
                self._handed[variable, url] = key
                self.hold(url, Sourced(key, f"${variable}"))

    def hold(self, url: str, key: Sourced) -> None:
        self.hide(key.value)
        self._keys[url] = key

    def held_key(self, url: str) -> Sourced:
        return self._keys.get(url, Sourced())

    def is_own_key(self, variable: str, value: str) -> bool:
        held = [*self._handed.values(), *(key.value for key in self._keys.values())]
        is_read = variable in ("SAGENT_API_KEY", *(preset.key_variable for preset in PRESETS.values()))
        return is_read or any(len(key) >= _SHORTEST_SECRET and key in value for key in held)

    def mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def mask_typed(self, text: str) -> str:
        """For what people type: card numbers too, and any key that can be told by its shape."""
        return without_secrets(self.mask(text), MASK)

    def address(self, role: Role | None = None) -> Sourced:
        if own := self._own_provider(role):
            return Sourced(PRESETS[own.lower()].base_url if own.lower() in PRESETS else own.rstrip("/"), "config.toml")
        if (chosen := self._chosen_address()).value:
            return chosen
        owned = {self.address(other).value for other in ROLES if self._own_provider(other)}
        found = [Sourced(url, key.source) for url, key in self._keys.items() if provider_at(url).strong]
        return min(found, key=lambda address: address.value in owned, default=Sourced())

    def model(self, role: Role) -> Sourced:
        env, models = self.settings.env, self.settings.config.models
        provider = provider_at(self.address(role).value)
        default = Sourced(provider.light if role == "router" else provider.strong, "default")
        configured = Sourced(getattr(models, role), "config.toml")
        if role == "fallback":
            return _first(configured, default) if models.fallback_provider else _first(configured)
        variable = f"SAGENT_{role.upper()}_MODEL"
        own = Sourced(env.get(variable, ""), f"${variable}")
        shared = Sourced(env.get("SAGENT_MODEL", ""), "$SAGENT_MODEL")
        if self._own_provider(role):  # SAGENT_MODEL most likely names a model of the other provider
            return _first(own, configured, default, shared)
        return _first(own, shared, configured, default, Sourced(models.router or models.worker, "config.toml"))

    def fingerprint(self) -> object:
        """Changes whenever something changes that might end an outage."""
        urls = [self.address(role).value for role in ROLES]
        return urls, [*map(self.model, ROLES)], [*map(self.held_key, urls)], self.settings.config.models

    async def key_for(self, url: str) -> Sourced:
        if url not in self._keys and (stored := await self._stored_key(url)).value:
            self.hold(url, stored)
        return self.held_key(url)

    async def fallback_for(self, usual: Endpoint) -> Endpoint | None:
        """One that is set up wrongly must not stop the usual model: `doctor` says what is wrong with it."""
        with suppress(Outage):
            if self.model("fallback").value and (fallback := await self.endpoint("fallback")) != usual:
                return fallback
        return None

    async def endpoint(self, role: Role, model: str = "") -> Endpoint:
        models, url, model = self.settings.config.models, self.address(role).value, model or self.model(role).value
        is_shared = not self._own_provider(role)
        if not is_shared and "://" not in url:
            raise Outage(
                f"models.{role}_provider names no preset: {url}.", f"Use an address, or one of {', '.join(PRESETS)}."
            )
        if not url and models.provider:
            raise Outage(f"models.provider names no preset: {models.provider}.", f"Use one of {', '.join(PRESETS)}.")
        if not url:
            raise Outage("No model is set up.", "Run `sagent setup`, or export a provider's key.")
        check_address(url)
        if not model:
            raise Outage(f"No model is chosen for {url}.", "Run `sagent setup`, or set SAGENT_MODEL.")
        # A gateway in front of a provider needs that provider's habits, though it never gets its key.
        provider = provider_at(url)
        if is_shared and provider.name == "custom" and (habits := PRESETS.get(models.provider.lower())):
            provider = replace(habits, base_url=url)
        key = await self.key_for(url)
        if not (key.value.isascii() and key.value.isprintable()):
            raise Outage(f"The key from {key.source} has characters that no key has.", "Copy it again.", url)
        return Endpoint(provider, models.api if is_shared and models.api != "auto" else provider.api, model, key)

    def _own_provider(self, role: Role | None) -> str:
        return str(getattr(self.settings.config.models, f"{role}_provider")) if role else ""

    def _chosen_address(self) -> Sourced:
        from_shell = Sourced(self.settings.env.get("SAGENT_BASE_URL", "").rstrip("/"), "$SAGENT_BASE_URL")
        return _first(from_shell, self._configured_address())

    def _configured_address(self) -> Sourced:
        models = self.settings.config.models
        preset = PRESETS.get(models.provider.lower())
        return Sourced(models.base_url.rstrip("/") or (preset.base_url if preset else ""), "config.toml")

    def hide(self, key: str, shortest: int = _SHORTEST_SECRET) -> None:
        if len(key) >= shortest and key not in self._secrets:
            self._secrets = sorted([*self._secrets, key], key=len, reverse=True)


def check_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        sound = False
    if not sound:
        raise Outage(f"{url} is not a model's address.", "Write it like https://example.com/v1.")


def _first(*candidates: Sourced) -> Sourced:
    return next((candidate for candidate in candidates if candidate.value), Sourced())
