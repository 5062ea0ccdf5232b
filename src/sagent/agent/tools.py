"""The tool contract: what a model is told of a tool, and how its call becomes Python."""

import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from sagent.entries import Call, Pictured
from sagent.errors import SagentError
from sagent.llm.wire import Json, ToolSpec
from sagent.text import storable_json


@dataclass(frozen=True)
class Change:
    """A change of state, applied in the transaction that records its result. `apply` is given the call's key."""

    apply: Callable[[str], str]
    ends_run: bool = False


Outcome = str | Pictured | Change


class Malformed(SagentError):
    """A call that cannot be run as it was written."""


@dataclass(frozen=True)
class Tool:
    """Made from a method: its name, docstring and signature are what the model sees."""

    run: Callable[..., Awaitable[Outcome]]
    acts: bool = True  # it touches the world, so its call is recorded before it runs
    looks: bool = False  # all that it does is fill the window

    @property
    def spec(self) -> ToolSpec:
        return _describe(self.run.__func__)[0]  # type: ignore[attr-defined]

    def bind(self, call: Call) -> Awaitable[Outcome]:
        spec, shape = _describe(self.run.__func__)  # type: ignore[attr-defined]
        try:
            given = storable_json(json.loads(call.arguments.strip() or "{}"))
        except (ValueError, RecursionError) as error:
            raise Malformed(f"The arguments are not valid JSON ({error}).", "Send the call again.") from None
        if not isinstance(given, dict):
            raise Malformed("The arguments must be a JSON object.", "Send the call again.")
        try:
            arguments = shape.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            raise Malformed(f"{problems}.", f"{spec.name} takes {', '.join(shape.model_fields)}.") from None
        return self.run(**dict(arguments))


@cache
def _describe(function: Callable[..., object]) -> tuple[ToolSpec, type[BaseModel]]:
    _, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters}
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    shape = create_model(function.__name__, __config__=config, **fields)
    schema = shape.model_json_schema()
    properties = {name: _lean(described) for name, described in schema["properties"].items()}
    lean = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    return ToolSpec(function.__name__, " ".join((function.__doc__ or "").split()), lean), shape


def _lean(schema: Json) -> Json:
    """Every character is paid for on every call, and some providers take no `anyOf`."""
    merged = schema | next(iter(schema.get("anyOf", [])), {})
    return {key: merged[key] for key in ("type", "enum", "items", "description") if key in merged}
