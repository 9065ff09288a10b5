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
    *("denies", "recalls", "supposes", "warns", "denies_back", "denies_last", "dates_back"),
    *("labels", "answers_yes", "answers_no"),
    *("ends", "explains", "ends_denial", "ends_history", "harmless", "no_keyword"),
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
_QUESTION = re.compile(r"\s?\?(?!\s*y(?:es)?\b)|\s*\(-\)|[^.,?\n]{0,60}\? ?no?\.?$", re.M)
# The words between a keyword and the time that it is set in.
_SAME_CLAUSE = r"(?:\)? (?!and |but |since |think|believ|say|stat)[\w']+){0,6} "
# "(-) confusion", an empty box, "-fever, -confusion"; but not a line's bullet.
_MARKED_ABSENT = re.compile(r"(?:\?|\(-\) ?|\[ ?\] ?|☐ ?|[,:] -)\Z")
_NOT_SO = r"(?<!not )(?<!n't )(?<!never )(?<!previously )"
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
        self._explains = re.compile(_NOT_SO + _any_of(cues["explains"]))
        back, last, label, yes, no = (
            _any_of(cues[effect])
            for effect in ("denies_back", "denies_last", "labels", "answers_yes", "answers_no")
        )
        denial = rf"(?:{back}|{last}\s*(?:[,)]|$))"
        partner = rf"(?:\s?/\s?|\s(?:and|or)\s){_any_of(words for _, _, words in rows)}"
        self._denied_back = re.compile(
            rf"(?:{partner}|\s{label}){{0,4}}{_LINKS}{denial}"
            rf"|(?:{_LINKS}|{_SAME_CLAUSE}){_any_of(cues['dates_back'])}"
        )
        # The rest of a form's label: "Confused/agitated (CAM) present".
        rest = rf"(?:(?:\s?/\s?|\s(?:and|or)\s)[\w-]+|\s?\([^()]{{0,20}}\)|\s{label}){{0,4}}"
        short_no = rf"{no}(?:\s(?!of\b)\w+){{0,3}}\s*(?:[,)]|$)"
        self._answered_no = re.compile(rf"{rest}\s?[:=]\s*(?:{denial}|{short_no})")
        self._answered_yes = re.compile(rf"{rest}{_LINKS}{yes}\s*(?:[,()]|$)")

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
        if _QUESTION.match(later) or _MARKED_ABSENT.search(earlier[-4:]):
            return False
        before = _SENTENCE_END.split(earlier)[-1]
        after = _SENTENCE_END.split(later, maxsplit=1)[0]
        if self._is_taken_back(before, word, after):
            return False
        before, after = (self._cues["harmless"].sub("_", part) for part in (before, after))
        before = self._cues["ends"].split(before)[-1]
        # "At risk of falls due to confusion" states the confusion. A warning's reasons do not.
        *explained, stated = self._explains.split(before)
        is_new = self._cues["ends_history"].search(self._cues["recalls"].split(stated)[-1])
        return not (
            self._is_supposed("warns", before)
            or self._is_supposed("supposes", stated)
            or self._is_denied("denies", stated, word, after)
            or (not is_new and self._is_denied("recalls", stated, word, after))
            or self._is_under_heading(earlier, bool(explained))
        )

    def _is_taken_back(self, before: str, word: str, after: str) -> bool:
        """By what follows it, or as part of a name. A form's line is read by its value."""
        if self._answered_no.match(after):
            return True
        if self._answered_yes.match(after):
            return False
        names = self._cues["no_keyword"].finditer(before + word + after)
        return any(name.start() <= len(before) < name.end() for name in names) or bool(
            self._denied_back.match(self._cues["harmless"].sub("_", after))
        )

    def _is_supposed(self, effect: str, before: str) -> bool:
        """As a risk, a warning, or somebody else's: "call if he is drowsy or confused"."""
        *cued, since = self._cues[effect].split(before)
        new_clause = "," in since and self._cues["ends_denial"].search(since.rpartition(",")[2])
        return bool(cued) and not new_clause and len(since.split()) <= _LIST_REACHES

    def _is_denied(self, effect: str, before: str, word: str, after: str) -> bool:
        *cued, since = self._cues[effect].split(before)
        if not cued or self._cues["ends_denial"].search(since):
            return False
        *others, item = _ITEM_BREAK.split(since)
        if not others:
            return len(since.split()) <= (_LIST_REACHES if _OR.search(since) else _DENIAL_REACHES)
        # "No fever, confusion or pain" is one list. "No fever, confused overnight" is not.
        bare = not (item + _ITEM_BREAK.split(after)[0]).strip()
        terse = since.count(",") > 1 and all(len(one.split()) <= 2 for one in (*others, item))
        listed = (bare or terse) and not _ADJECTIVE.search(word)
        return len(since.split()) <= _LIST_REACHES and bool(
            listed or _OR.search(item + after.split(" and ")[0])
        )

    def _is_under_heading(self, earlier: str, is_explained: bool) -> bool:
        """Such as "Past medical history:", above a list."""
        heading = _HEADING.search(earlier)
        words = self._cues["harmless"].sub("_", heading[1]) if heading else ""
        effects = ["warns"] if is_explained else ["warns", "denies", "recalls", "supposes"]
        return any(self._cues[effect].search(words) for effect in effects)
