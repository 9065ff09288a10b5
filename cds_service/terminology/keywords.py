"""Finds the keywords that a note affirms of this patient, now.

A cue reaches forwards or backwards over a few words of its sentence, as in NegEx (Chapman et al.
2001). The rules for a diagnosis' name do not fit prose, where relatives visit and time passes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from cds_service.terminology.tables import Tables

_EFFECTS = (
    *("denies", "supposes", "denies_back", "denies_last"),
    *("ends", "ends_denial", "harmless", "no_keyword"),
)
# In characters, on each side of a keyword. It bounds the work for each.
_CONTEXT = 400
_DENIAL_REACHES, _LIST_REACHES = 6, 20  # words
_SENTENCE_END = re.compile(r"[.!?;](?=\s|$)|\n")
_FULL_LINE = 50  # characters
_UNFINISHED = re.compile(r"(?:,|\b(?:of|or|nor|for|no|not|any|and|denies|without|altered|mental))$")
_HEADING = re.compile(r"^([^\n:]{1,60}):\n(?:[^\n:]+\n)*[^\n:]*\Z", re.M)
_ITEM_BREAK = re.compile(r",|\band\b|\s[-–]\s|[()]")
_OR = re.compile(r"\bn?or\b")
_LINKS = (
    r"(?:[\s:=(?–-]|\b(?:is|was|are|were|has|have|been|also|currently|likely|episodes?)\b){0,12}"
)
_QUESTION = re.compile(r"\s?\?(?!\s*y(?:es)?\b)|\s*\(-\)")
_ADJECTIVE = re.compile(r"(?:ed|ous|ing|ic)$")


def _any_of(phrases: Iterable[str]) -> str:
    """The longest first. A star stands for the rest of a word."""
    patterns = (
        r"\s+".join(re.escape(word).replace(r"\*", r"\w*") for word in phrase.lower().split())
        for phrase in sorted(phrases, key=len, reverse=True)
    )
    return rf"(?<!\w)(?:{'|'.join(patterns) or '(?!)'})(?!\w)"


def _unwrapped(text: str) -> Iterator[str]:
    """A full or unfinished line that goes on in lower case was only wrapped."""
    for line, following in pairwise([*map(str.strip, text.splitlines()), ""]):
        unfinished = len(line) >= _FULL_LINE or _UNFINISHED.search(line.lower())
        wrapped = unfinished and following[:1].islower() and not re.search(r":\s*\w*$", line[-9:])
        yield line + (" " if wrapped else "\n")


class Keywords:
    def __init__(self, tables: Tables) -> None:
        rows = list(tables.rows("note-keywords", "concept", "language", "words"))
        self.languages = {language.lower() for _, language, _ in rows}
        self._keywords = {
            name: re.compile(_any_of(words for concept, _, words in rows if concept == name))
            for name in {concept for concept, _, _ in rows}
        }
        # Looking for a plain string is many times faster than a pattern.
        self._stems = {(name, max(re.split(r"[\s*]", w.lower()), key=len)) for name, _, w in rows}
        cues = defaultdict(list)
        for row in tables.checked("note-cues", "effect", "words"):
            cues[row.one_of("effect", _EFFECTS)].append(row["words"])
        self._cues = {effect: re.compile(_any_of(cues[effect])) for effect in _EFFECTS}
        back, last = _any_of(cues["denies_back"]), _any_of(cues["denies_last"])
        self._denied_back = re.compile(rf"{_LINKS}(?:{back}|{last}\s*(?:[,)]|$))")

    def affirmed(self, text: str) -> set[str]:
        lower = text.lower()
        if not (candidates := {name for name, stem in self._stems if stem in lower}):
            return set()
        text = "".join(_unwrapped(text)).lower().replace("’", "'")
        return {
            name
            for name in candidates
            if any(
                self._holds(text, *found.span()) for found in self._keywords[name].finditer(text)
            )
        }

    def _holds(self, text: str, start: int, end: int) -> bool:
        earlier, later = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
        word = text[start:end]
        if _QUESTION.match(later) or earlier.endswith("?"):
            return False
        before = _SENTENCE_END.split(earlier)[-1]
        after = _SENTENCE_END.split(later, maxsplit=1)[0]
        sentence = before + word + after
        names = self._cues["no_keyword"].finditer(sentence)
        if any(name.start() <= len(before) < name.end() for name in names):
            return False
        before, after = (self._cues["harmless"].sub("_", part) for part in (before, after))
        before = self._cues["ends"].split(before)[-1]
        return not (
            self._denied_back.match(after)
            or self._is_supposed(before)
            or self._is_denied(before, word, after)
            or self._is_under_heading(earlier)
        )

    def _is_supposed(self, before: str) -> bool:
        """As a risk, a warning, or somebody else's: "call if he is drowsy or confused"."""
        *cued, since = self._cues["supposes"].split(before)
        new_clause = "," in since and self._cues["ends_denial"].search(since.rpartition(",")[2])
        return bool(cued) and not new_clause and len(since.split()) <= _LIST_REACHES

    def _is_denied(self, before: str, word: str, after: str) -> bool:
        *cued, since = self._cues["denies"].split(before)
        if not cued or self._cues["ends_denial"].search(since):
            return False
        *others, item = _ITEM_BREAK.split(since)
        if not others:
            return len(since.split()) <= (_LIST_REACHES if _OR.search(since) else _DENIAL_REACHES)
        # "No fever, confusion or pain" is one list. "No fever, confused overnight" is not.
        bare = not (item + _ITEM_BREAK.split(after)[0]).strip() and not _ADJECTIVE.search(word)
        return len(since.split()) <= _LIST_REACHES and bool(
            bare or _OR.search(item + after.split(" and ")[0])
        )

    def _is_under_heading(self, earlier: str) -> bool:
        """Such as "Past medical history:", above a list."""
        heading = _HEADING.search(earlier)
        words = self._cues["harmless"].sub("_", heading[1]) if heading else ""
        return any(self._cues[effect].search(words) for effect in ("denies", "supposes"))
