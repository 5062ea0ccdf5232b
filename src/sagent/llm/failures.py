"""The ways in which a model call fails, told apart by what should happen next."""

import json
import re
from typing import Any

from sagent.errors import SagentError
from sagent.text import one_line


class ModelError(SagentError):
    pass


class Passing(ModelError):
    """Worth trying again, in a moment."""

    retry_after: float = 0


class Overflow(ModelError):
    """The request does not fit the model's window."""


class Rejected(ModelError):
    """This request will never be accepted."""


class Outage(ModelError):
    """Nothing will work until something outside is mended, so the work is parked."""

    def __init__(self, cause: str, fix: str, subject: str = "") -> None:
        super().__init__(cause, fix)
        self.subject = subject  # one notice for each: an address, or an address and a model


class Paused(Outage):
    def __init__(self) -> None:
        super().__init__("sagent is paused.", "`sagent resume` lets it go on.")


class OverBudget(Outage):
    def __init__(self, cause: str, subject: str) -> None:
        super().__init__(cause, "Raise it in `sagent feed`.", subject)


# Providers agree on no status for these: an empty balance is a 400, a 402 or a 429.
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|input token count.*exceeds|greater than the context length|exceeds the (available )?context",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|organization_usage_limit_exceeded"
    r"|credit balance is too low|specified API usage limits",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"invalid_api_key|API key not valid|valid API key", re.IGNORECASE)
_NO_MODEL = re.compile(r"model_not_found|not a valid model|model not exist", re.IGNORECASE)
_NO_PICTURES = re.compile(r"support (for )?image|image.{0,20} not supported", re.IGNORECASE)  # also as a 404 or a 500


def classify(status: int | None, body: object, url: str, model: str, key_source: str) -> ModelError:
    """`status` is None for an error inside a stream that began well."""
    error = body[0] if isinstance(body, list) and body else body  # Gemini wraps its errors in an array
    error = error.get("error", error) if isinstance(error, dict) else error
    details: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
    whole, said = json.dumps(error, default=str), one_line(str(details.get("message") or error or "no reason"), 300)
    if status is None and isinstance(details.get("code"), int):
        status = details["code"]

    if _OVERFLOW.search(whole) or status == 413:
        return Overflow(f"The request is too long for {model}: {said}", "Lower models.context_tokens.")
    if _NO_CREDIT.search(whole) or (status == 402 and "in_flight_budget_exhausted" not in whole):
        return Outage(f"The account at {url} is out of credit: {said}", "Top it up.", url)
    if status == 401 or _BAD_KEY.search(whole):
        cause = f"{url} refused the key from {key_source}: {said}" if key_source else f"{url} needs a key."
        return Outage(cause, "Run `sagent setup`, or export a good key and run any sagent command.", url)
    if _NO_PICTURES.search(said):
        return Rejected(f"{model} takes no pictures: {said}")
    if status in (403, 404) or _NO_MODEL.search(whole):
        fix = "Check the address, the key's rights and the model with `sagent status`; change them with `sagent setup`."
        return Outage(f"{url} does not serve the model {model}: {said}", fix, f"{url} {model}")
    if status is None or status in (402, 408, 409, 429) or status >= 500:
        return Passing(f"{url} failed{f' ({status})' if status else ''}: {said}")
    return Rejected(f"{url} rejected the request ({status}): {said}")
