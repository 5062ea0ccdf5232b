"""Card numbers and keys that can be told by their shape."""

import re

_KEYS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=:,\s]|-(?!----))*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<![\w-])(?:sk-(?=[\w-]{0,80}\d)[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}"
    r"|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{20,}|xapp-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|npm_\w{36}"
    r"|pypi-[\w-]{50,}|hf_[A-Za-z]{30,}|sagent-token-[\w-]{40,})",
    re.ASCII,
)
# Visa, Mastercard, Discover, JCB and UnionPay have sixteen digits, and American Express fifteen.
_CARD = re.compile(
    r"(?<![\w.-])(?:(?:[456]\d|2[2-7]|35)\d\d(?:[ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5})(?![\w-]|\.\d)", re.ASCII
)


def without_secrets(text: str, mask: str) -> str:
    return _CARD.sub(lambda found: mask if _passes_luhn(found[0]) else found[0], _KEYS.sub(mask, text))


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
