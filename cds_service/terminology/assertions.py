"""Which parts of a diagnosis' text assert something about this patient, in English and German."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cds_service.terminology.words import fold


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(words.split(', '))})(?![a-z])")


# These deny all that follows them.
_DENIES_REST = _any_of(
    "no, not, non(?= dement), never, without, w/o, denies, denied, negative for, free of, "
    "absence of, rule[- ]out, r/o, risk (?:of|for), screen(?:ing)? for, evaluat(?:e|ion) for, "
    "assess(?:ment)? for, fear of, family (?:history|hx), fhx?, f/h, kein(?:e[mnrs]?)?, ohne, "
    "nicht, ausschluss, familienanamnese, risiko fur"
)
# These deny the phrase that they stand in.
_DENIES_PHRASE = _any_of(
    "ruled out, excluded, unlikely, negative, absent, none, risk, screen(?:ing)?, prevention, "
    "prophylaxis, precautions?, mother, father, sister, brother, husband, wife, spouse, "
    "caregiver, carer, ausgeschlossen, negativ, risiko, prophylaxe, mutter, vater"
)
# A denial that ends a phrase looks back: "dementia not confirmed", "dementia: no".
_TRAILING_DENIAL = re.compile(
    r"\b(?:no|nein|denied|rule[- ]out|family (?:history|hx)"
    r"|(?:not|nicht) (?:present|found|confirmed|diagnosed|bestatigt|nachgewiesen))(?=\s*(?:[,)]|$))"
)
_SUSPECTS = _any_of(
    "suspected, suspect, suspicion, possible, possibly, probable, likely, query, questionable, "
    "concern for, versus, vs, verdacht, fraglich(?:e[rs]?)?"
)
_PAST = _any_of(
    "history of, hx, h/o, s/p, status post, previous, prior, past, (?<!year[- ])(?<!years )old, "
    "healed, resolved, zustand nach"
)
_ABBREVIATIONS = {
    re.compile(r"\bv\. ?a\.|\bverd\."): "verdacht",
    re.compile(r"\bz\. ?n\."): "zustand nach",
    re.compile(r"\b(?:vs|susp)\."): "suspected",
}
_CLAUSE_END = re.compile(r"[;\n]|(?<=[a-z]{3})\.\s|\b(?:but|aber)\b")
_PHRASE_END = re.compile(r"[,(]")


class Assertion(NamedTuple):
    text: str
    suspected: bool
    past: bool


def assertions(text: str) -> Iterator[Assertion]:
    text = fold(text)
    for abbreviation, meaning in _ABBREVIATIONS.items():
        text = abbreviation.sub(meaning, text)
    for clause in _CLAUSE_END.split(text):
        clause = _DENIES_REST.split(_TRAILING_DENIAL.sub("excluded", clause), maxsplit=1)[0]
        yield from _by_certainty(_undenied(clause))


def _undenied(clause: str) -> list[str]:
    kept: list[str] = []
    for phrase in _PHRASE_END.split(clause):
        if "?" not in phrase and not _DENIES_PHRASE.search(phrase):
            kept.append(phrase)
        elif kept and _is_bare(_DENIES_PHRASE, phrase):
            kept.pop()
    return kept


def _by_certainty(phrases: list[str]) -> Iterator[Assertion]:
    """Neighbours stay together ("fracture, hip") until one brings a qualifier of its own."""
    groups: list[str] = []
    for phrase in phrases:
        qualified = any(
            cue.search(phrase) and not _is_bare(cue, phrase) for cue in (_SUSPECTS, _PAST)
        )
        if qualified or not groups:
            groups.append(phrase)
        else:
            groups[-1] += f" {phrase}"
    for group in groups:
        yield Assertion(group, bool(_SUSPECTS.search(group)), bool(_PAST.search(group)))


def _is_bare(cue: re.Pattern[str], phrase: str) -> bool:
    """A cue with nothing beside it speaks of the phrase before: "dementia, ruled out"."""
    return not any(letter.isalpha() for letter in cue.sub("", phrase))
