"""Cutting text into words, the same way for what is stored and for what is asked."""

import re
import unicodedata
from typing import NamedTuple

# Scripts that are written without spaces, or that glue endings on. Each character is indexed as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_CHARACTER = re.compile(f"[{_UNSPACED}]")
_RUN = re.compile(f"([{_UNSPACED}]+)|([^{_UNSPACED}\\s\0\u2010-\u2027\u3001-\u303f]+)")
_WORD = re.compile(r"[^\x00-/:-@\[-^`{-\x7f]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_IDENTIFIER = re.compile(r"\w{1,200}", re.ASCII)
_JOINT = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]")
_LONGEST_QUERY = 2000


class Term(NamedTuple):
    written: str  # in lower case, as it would stand in a text
    phrase: str  # as the index has it


def indexable(text: str) -> str:
    """With the parts of identifiers added. The stored index depends on this: a change needs a migration."""
    if not text.isascii():
        text = _CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))
    compounds = filter(_JOINT.search, dict.fromkeys(_IDENTIFIER.findall(text))) if _JOINT.search(text) else ()
    return " ".join([text, *(part for compound in compounds for part in _PART.findall(compound))])


def terms_in(text: str) -> list[Term]:
    """Each word; each pair of unspaced characters; and paths and identifiers both whole and in their parts."""
    terms, parts = [], []
    for unspaced, spaced in _RUN.findall(unicodedata.normalize("NFKC", text[:_LONGEST_QUERY])):
        pairs = [unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, bool(unspaced)))]
        terms += [Term(pair, " ".join(pair)) for pair in pairs]
        if words := _WORD.findall(spaced):
            whole = spaced[spaced.index(words[0]) : spaced.rindex(words[-1]) + len(words[-1])]
            terms.append(Term(whole.lower(), " ".join(words).lower()))
        parts += [*words, *(part for word in words if _JOINT.search(word) for part in _PART.findall(word))]
    return list(dict.fromkeys([*terms, *(Term(part.lower(), part.lower()) for part in parts)]))
