"""Which parts of a diagnosis' text assert something about this patient, in English and German."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cds_service.terminology.words import fold


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(words.split(', '))})(?![a-z])")


# These deny what follows them.
_DENIES_REST = _any_of(
    "no, not, never, without, w/o, denies, denied, neg(?:ative)? for, free of, absence of, "
    "rule[- ]out, r/o, risk (?:of|for), screen(?:ing)? for, (?:evaluat(?:e|ion)|work-?up) for, "
    "assess(?:ment)? for, fear of, (?:family|maternal|paternal) (?:history|hx), fhx?, f/h, "
    "kein(?:e[mnrs]?)?, ohne, nicht(?![- ](?:naher|primar|insulin|st-|alkohol)), "
    "ausschluss, familienanamnese, risiko fur"
)
# These deny the phrase that they stand in.
_DENIES_PHRASE = _any_of(
    "ruled out, excluded, unlikely, (?<!gram[- ])negative, absent, none, screen(?:ing)?, "
    "work-?up, evaluation, prevention, prophylaxis, precautions?, ausgeschlossen, negativ, "
    "abklarung, prophylaxe"
)
# This denies the word before it, and perhaps more: "dementia high fall risk".
_RISK = re.compile(r"(?:\b[a-z]+[- ])?\b(?:risk|risiko)\b")
# From here the text is about somebody else, unless they only tell or help: "per daughter".
_RELATIVES = re.compile(
    r"(?<!per )(?<!by )(?<!to )(?<!with )(?<!laut )(?<!durch )"
    r"\b(?:(?:grand)?(?:mother|father|parents?)"
    r"|mom|mum|dad|sister|brother|sibling|son|daughter|aunt|uncle|husband|wife|spouse|partner"
    r"|caregiver|carer|mutter|vater|schwester|bruder|ehefrau|ehemann)\b"
)
# A denial that ends a phrase looks back: "dementia not confirmed", "dementia: no".
_TRAILING_DENIAL = re.compile(
    r"\b(?:no(?: evidence)?|nein|keine?|denied|rule[- ]out|risk of|family (?:history|hx))"
    r"(?=\s*(?:[,)]|$))"
    r"|\b(?:not|nicht) (?:present|found|confirmed|diagnosed|suspected|bestatigt|nachgewiesen|vor)\b"
)
# These qualify what follows them or, if nothing does, what went before.
_SUSPECTS = _any_of(
    "suspected, suspect, suspicion, possible, possibly, probable, likely, query, questionable, "
    "concern for, dd, verdacht, fraglich(?:e[rs]?)?"
)
_PAST = _any_of(
    "history of, hx, h/o, s/p, status post, previous, prior, past, (?<!year[- ])(?<!years )old, "
    "zustand nach"
)
# These qualify both sides.
_EITHER = _any_of("versus, vs")
_OVER = _any_of("healed, resolved")
_ABBREVIATIONS = {
    re.compile(r"\bv\. ?a\.|\bverd\."): "verdacht",
    re.compile(r"\bz\. ?n\."): "zustand nach",
    re.compile(r"\bvs\."): "vs",
    re.compile(r"\bausschl\."): "ausschluss",
    re.compile(r"\s\?(?=[a-z])"): ", rule out ",
    re.compile(r"\?"): " excluded ",
    re.compile(r"\bsusp\."): "suspected",
}
_CLAUSE_END = re.compile(r"[;\n]|(?<=[a-z]{3})\.\s|\b(?:but|aber)\b")
_AFFIRMS_AGAIN = re.compile(r"\s*(?:with|mit)\b")
_OR = _any_of("or, nor, oder, noch")
_PHRASE_END = re.compile(r"[,(]|\s[-–]\s|\b(?=with\b|mit\b)")


class Assertion(NamedTuple):
    text: str
    suspected: bool
    past: bool


def assertions(text: str) -> Iterator[Assertion]:
    text = fold(text)
    for abbreviation, meaning in _ABBREVIATIONS.items():
        text = abbreviation.sub(meaning, text)
    for clause in _CLAUSE_END.split(text):
        sure, unsure = _outside_denials(_TRAILING_DENIAL.sub("excluded", clause))
        kept, doubtful = _undenied(sure)
        yield from _by_certainty(kept)
        for phrase in doubtful + _undenied(unsure)[0]:
            yield Assertion(phrase, suspected=True, past=bool(_PAST.search(phrase)))


def _outside_denials(clause: str) -> tuple[str, str]:
    """What no denial reaches, and what one may or may not: "no LOC, hip fracture"."""
    sure: list[str] = []
    unsure: list[str] = []
    denying = False
    for stretch in clause.split(","):
        denying = denying and not _AFFIRMS_AGAIN.match(stretch)
        before, *denied = _DENIES_REST.split(stretch, maxsplit=1)
        (unsure if denying else sure).append(before)
        denying = denying or bool(denied)
    # "No stroke, dementia or delirium" is one list.
    return ",".join(sure), "" if any(map(_OR.search, unsure)) else ",".join(unsure)


def _undenied(clause: str) -> tuple[list[str], list[str]]:
    """The phrases that stand, and those in doubt."""
    kept: list[str] = []
    doubtful: list[str] = []
    for phrase in filter(_has_words, _PHRASE_END.split(clause)):
        cue = next((c for c in (_RELATIVES, _DENIES_PHRASE, _RISK) if c.search(phrase)), None)
        if cue is None:
            kept.append(phrase)
        elif cue is _RISK:
            doubtful.append(cue.split(phrase)[0])
        # A cue with nothing beside it speaks of the phrase before: "dementia, ruled out".
        elif kept and not _has_words(cue.sub("", phrase)):
            kept.pop()
        if cue is _RELATIVES:
            break
    return kept, doubtful


def _by_certainty(phrases: list[str]) -> Iterator[Assertion]:
    """Words of equal certainty stay together, so that "fracture, hip" is still found."""
    whole = ",".join(phrases)
    firm, doubtful = ("", whole) if _EITHER.search(whole) else _divide(_SUSPECTS, whole)
    for suspected, text in ((False, firm), (True, doubtful)):
        groups: dict[bool, list[str]] = defaultdict(list)
        for phrase in _joined_to_bare_cues(text.split(",")):
            present, past = ("", phrase) if _OVER.search(phrase) else _divide(_PAST, phrase)
            groups[False].append(present)
            groups[True].append(past)
        for is_past, parts in groups.items():
            if _has_words(joined := " ".join(parts)):
                yield Assertion(joined, suspected, is_past)


def _divide(cue: re.Pattern[str], text: str) -> tuple[str, str]:
    """The part that the cue does not qualify, and the part that it does."""
    if not (found := cue.search(text)):
        return text, ""
    return (
        (text[: found.start()], text[found.end() :])
        if _has_words(text[found.end() :])
        else ("", text)
    )


def _joined_to_bare_cues(phrases: list[str]) -> list[str]:
    """ "Infarction, old" is one phrase."""
    joined: list[str] = []
    for phrase in phrases:
        if joined and not _has_words(_OVER.sub("", _PAST.sub("", phrase))):
            joined[-1] += f" {phrase}"
        else:
            joined.append(phrase)
    return joined


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text))
