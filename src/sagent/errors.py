"""Failures that a person or a model can act on."""

lazy import logging


class SagentError(Exception):
    """What went wrong, and what to do about it."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        stop = "." if self.fix and self.cause[-1:].isalnum() else ""  # it ends with what some program printed
        return f"{self.cause}{stop} {self.fix}".strip()


class UsageError(SagentError):
    """The command line itself is wrong."""


class StorageError(SagentError):
    """Nothing can be recorded, so nobody may carry on as if it had been."""


def explained(error: Exception) -> SagentError:
    """Whatever reached the edge of a request, a turn or a task, as a cause and a fix."""
    if isinstance(error, SagentError):
        return error
    if isinstance(error, OSError):
        return SagentError(f"{error}.", "Mend that, then try again.")
    logging.getLogger("sagent").error("an unexpected failure", exc_info=error)
    return SagentError(f"sagent itself failed: {error!r}.", "See `sagent daemon logs`.")
