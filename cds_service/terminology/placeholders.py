"""Entries that stand in for an empty list, or for a list that nobody has."""

import re
from typing import Literal

from cds_service.fhir.datatypes import Concept

# As words, and as the International Patient Summary's codes.
_NO_INFORMATION = re.compile(r"no information|no-\w+-info|keine (?:angabe|information)", re.I)
_NO_DRUGS = re.compile(
    r"no[- ](?:known[- ])?(?:current |home |regular )?(?:medic|drugs)|787481004$|1234391000168107$"
    r"|keine (?:bekannte )?(?:dauer)?medika",
    re.I,
)


def placeholder(concept: Concept) -> Literal["no information", "no drugs", ""]:
    texts = [*concept.names, *concept.codes]
    if any(map(_NO_INFORMATION.match, texts)):
        return "no information"
    return "no drugs" if any(map(_NO_DRUGS.match, texts)) else ""
