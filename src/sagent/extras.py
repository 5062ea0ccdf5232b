"""Loading the parts that need one of the package's extras."""

import importlib
from types import ModuleType

from sagent.errors import SagentError


def load_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(extra) from None


def missing_extra(extra: str) -> SagentError:
    fix = f"In sagent's folder, run `SAGENT_EXTRAS={extra} ./install.sh`; or install it with the extra [{extra}]."
    return SagentError(f"The SDK for {extra} is not installed.", fix)
