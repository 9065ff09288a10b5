"""Writes files whole or not at all, and CSV that a spreadsheet shows as it was written."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from secrets import token_hex

from cds_service.errors import BadInput

# What a spreadsheet would run as a formula, or turn into a number or a date that is not the same.
_NOT_KEPT_AS_TEXT = re.compile(
    r"[=+\-@'].*|0\d+(\.\d*)?|\d{12,}|\d+\.\d*0|\d+e\d+|\d\d?[-/.]\d\d?([-/.]\d+)?|(19|[2-9]\d)\d\d-[1-9]",
    re.IGNORECASE | re.DOTALL,
)


def as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_KEPT_AS_TEXT.fullmatch(cell.strip()) else cell


def from_text(cell: str) -> str:
    return cell.removeprefix("'")


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With the mark that Excel needs to read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], private: bool = True
) -> None:
    write_whole({path: csv_bytes(header, rows)}, private)


def write_whole(files: Mapping[Path, bytes], private: bool = True) -> None:
    """No file is replaced until all are on the disk. Only its owner can read a private one."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            if path.is_dir():
                raise BadInput(f"{path}: is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{token_hex(8)}.part")
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            drafts[path] = draft
            draft.write_bytes(content)
        for path, drafted in drafts.items():
            drafted.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    finally:
        for drafted in drafts.values():
            drafted.unlink(missing_ok=True)
