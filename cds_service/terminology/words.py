"""Finds the rows of a name table in free text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

# Names are short; this bounds the work that one runaway field can cause.
LONGEST_TEXT = 1000

_ACCENTS = re.compile("[\u0300-\u036f]|['’]s\\b")
_WORD = re.compile(r"[^\W\d_]+|\d+")


def fold(text: str) -> str:
    text = text[:LONGEST_TEXT].casefold()
    if text.isascii() and "'" not in text:
        return text
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text))


def words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(fold(text)))


class Names:
    """A row matches when the text has all its words, unless a longer matching row has them too."""

    def __init__(self, rows: Iterable[Sequence[str]]) -> None:
        self._by_word: dict[str, list[tuple[frozenset[str], str]]] = defaultdict(list)
        for concept, phrase in rows:
            if needed := words(phrase):
                self._by_word[max(needed, key=len)].append((needed, concept))

    def find(self, text: str) -> dict[str, int]:
        """Each concept found, with the number of words that named it."""
        present = words(text)
        hits = [row for w in present for row in self._by_word.get(w, ()) if row[0] <= present]
        return {
            concept: len(needed)
            for needed, concept in sorted(hits, key=lambda row: len(row[0]))
            if concept != "none" and not any(needed < other for other, _ in hits)
        }
