"""DocumentReferences to the text of notes."""

import html
import re
from base64 import b64decode
from collections.abc import Collection, Iterator
from email.message import Message
from typing import NamedTuple

from cds_service.chart.records import Records
from cds_service.fhir.datatypes import Element, Period, Reference
from cds_service.fhir.parts import part_reader
from cds_service.fhir.resources import DocumentReference

_HTML = "text/html", "application/xhtml+xml"
_TEXT = "text/plain", "text/markdown"
_CODE = re.compile(r"<(?:style|script)\b[^<]*", re.I)
_ITEM = re.compile(r"<(?:li|br|tr)\b[^<>]*>", re.I)
_BLOCK = re.compile(r"<(?:p|div|h\d|section|table)\b[^<>]*>|</(?:ul|ol|table)>", re.I)
_CELL = re.compile(r"</t[dh]>", re.I)
_TAG = re.compile(r"<[a-z/!?][^<>]*>", re.I)


class Note(NamedTuple):
    encounters: set[str]
    date: str | None
    # None if it is only linked, or in a format or a language that we cannot read.
    text: str | None


class _Attachment(Element, frozen=True):
    content_type: str = ""
    language: str = ""
    data: str = ""


class _Content(Element, frozen=True):
    attachment: _Attachment = _Attachment()


class _Context(Element, frozen=True):
    encounter: tuple[Reference, ...] | Reference = ()
    period: Period = Period()


class _Relation(Element, frozen=True):
    code: str = ""
    target: Reference = Reference()


_read_content = part_reader(tuple[_Content, ...], "content")
_read_context = part_reader(_Context, "context")
_read_relations = part_reader(tuple[_Relation, ...], "relatesTo")


def notes_of(records: Records, languages: Collection[str]) -> Iterator[Note]:
    documents = [
        document
        for document in records.owned(records.of(DocumentReference))
        if "entered-in-error" not in (document.status, document.doc_status)
    ]
    # Some systems call every note but the newest superseded, so only a named successor counts.
    replaced = {
        relation.target.key
        for document in documents
        for relation in _read_relations(document.relates_to_json) or ()
        if relation.code == "replaces"
    }
    return (_note(document, languages) for document in documents if not document.keys & replaced)


def _note(document: DocumentReference, languages: Collection[str]) -> Note:
    context = _read_context(document.context_json) or _Context()
    during = context.encounter if isinstance(context.encounter, tuple) else (context.encounter,)
    # The attachments are one document in several formats.
    texts = (
        _text_of(content.attachment)
        for content in _read_content(document.content_json) or ()
        if content.attachment.language.lower().partition("-")[0] in ("", *languages)
    )
    text = "\n\n".join(filter(None, texts))
    return Note({one.key for one in during}, context.period.start or document.date, text or None)


def _text_of(attachment: _Attachment) -> str:
    header = Message()
    header["Content-Type"] = " ".join(attachment.content_type.split())
    if (kind := header.get_content_type()) not in _TEXT + _HTML or not attachment.content_type:
        return ""
    try:
        data = b64decode("".join(attachment.data.split()), validate=True)
        text = data.decode(header.get_content_charset() or "utf-8", errors="replace")
    except (ValueError, LookupError):
        return ""
    return "" if "\0" in text else (_without_tags(text) if kind in _HTML else text).strip()


def _without_tags(page: str) -> str:
    page = _CODE.sub("", " ".join(page.split()))
    page = _CELL.sub(" ", _BLOCK.sub("\n\n", _ITEM.sub("\n- ", page)))
    return html.unescape(_TAG.sub("", page))
