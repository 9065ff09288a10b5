"""Cards as CDS Hooks 2.0 defines them: https://cds-hooks.hl7.org/2.0/#card-attributes"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

LONGEST_SUMMARY = 139

Indicator = Literal["info", "warning", "critical"]


class Wire(Struct, omit_defaults=True, rename="camel", gc=False):
    """The specification forbids empty members, so a field at its default is left out."""


class Code(Wire):
    system: str
    code: str
    display: str


class Action(Wire):
    type: Literal["create", "delete"]
    # Epic shows this in place of the suggestion's label, so it must stand alone.
    description: str
    resource: dict[str, Any] | None = None
    resource_id: str = ""


class Suggestion(Wire):
    label: str
    # Epic takes one action per suggestion.
    actions: tuple[Action]
    is_recommended: bool = False
    uuid: str = ""


class Source(Wire):
    label: str
    topic: Code


class Link(Wire):
    label: str
    url: str
    type: Literal["absolute", "smart"]
    app_context: str = ""


class Card(Wire):
    summary: str
    indicator: Indicator
    detail: str
    source: Source
    override_reasons: tuple[Code, ...]
    suggestions: list[Suggestion] = []
    selection_behavior: str = ""
    links: list[Link] = []
    extension: dict[str, Any] = {}
    uuid: str = ""

    @property
    def topic(self) -> str:
        return self.source.topic.code


def _reasons(**displays: str) -> tuple[Code, ...]:
    return tuple(Code("urn:delirium-cds:override", code, text) for code, text in displays.items())


_COMMON = _reasons(
    chartIncorrect="The chart is wrong or out of date", notMyRole="Another clinician will decide"
)
_CARE = (
    *_reasons(
        alreadyInPlace="Already in place",
        patientDeclines="The patient declines",
        comfortCare="Comfort care only",
    ),
    *_COMMON,
)
_DRUG = (
    *_reasons(
        homeMedication="Continues a home drug",
        benefitOutweighs="The benefit outweighs the risk",
        comfortCare="Comfort care only",
    ),
    *_COMMON,
)

# Epic ties overrides to the topic's code: letters and digits only, and never to change.
TOPICS = {
    "deliriumPresent": ("Possible delirium", _CARE),
    "deliriumRisk": ("Delirium risk", _CARE),
    "deliriumDrug": ("Drug that can cause delirium", _DRUG),
    "deliriumParkinsonism": ("Dopamine blocker in parkinsonism", _DRUG),
    "deliriumDaily": ("Delirium risk today", _CARE),
    "deliriumUnassessed": (
        "Delirium risk not assessed",
        _reasons(assessedByHand="Assessed by hand"),
    ),
}


def card(
    topic: str,
    indicator: Indicator,
    summaries: Sequence[str],
    paragraphs: Iterable[str],
    suggestions: Sequence[Suggestion] = (),
) -> Card:
    """The first of the summaries that fits is used."""
    display, reasons = TOPICS[topic]
    fitting = (summary for summary in summaries if len(summary) <= LONGEST_SUMMARY)
    return Card(
        summary=next(fitting, summaries[-1][: LONGEST_SUMMARY - 1] + "…"),
        indicator=indicator,
        detail="\n\n".join(filter(None, paragraphs)),
        source=Source("delirium-cds", Code("urn:delirium-cds:topic", topic, display)),
        override_reasons=reasons,
        suggestions=list(suggestions),
        # Epic knows no other behaviour.
        selection_behavior="any" if suggestions else "",
    )
