"""How often cards appear, and what clinicians do with them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, Engine, Table, func, select

from cds_service.store.engines import transaction
from cds_service.store.schema import assessments, feedback


@dataclass
class Topic:
    shown: int = 0
    quieted: int = 0
    accepted: int = 0
    overridden: int = 0
    reasons: Counter[str] = field(default_factory=Counter)


@dataclass
class Usage:
    calls: Counter[str] = field(default_factory=Counter)
    topics: defaultdict[str, Topic] = field(default_factory=lambda: defaultdict(Topic))
    # Cards with feedback that the audit does not hold.
    unmatched: int = 0


def usage(engine: Engine, since: float, until: float, client: str | None) -> Usage:
    """Of the calls in that period. A card counts once, by the last decision on it."""

    def chosen(table: Table) -> list[ColumnElement[bool]]:
        whose = [table.c.client == client] if client else []
        return [table.c.at >= since, table.c.at < until, *whose]

    found = Usage()
    with transaction(engine, writing=False) as connection:
        columns = assessments.c.service, assessments.c.shown, assessments.c.quieted
        calls = select(*columns, func.count()).where(*chosen(assessments)).group_by(*columns)
        for service, shown, quieted, count in connection.execute(calls):
            found.calls[service] += count
            for topic in shown.split():
                found.topics[topic].shown += count
            for topic in quieted.split():
                found.topics[topic].quieted += count
        _count_decisions(found, connection, chosen(assessments))
        stray = select(func.count(feedback.c.card.distinct())).where(feedback.c.topic == "")
        found.unmatched = connection.scalar(stray.where(*chosen(feedback))) or 0
    return found


def _count_decisions(
    found: Usage, connection: Connection, chosen: list[ColumnElement[bool]]
) -> None:
    newest_first = feedback.c.decided.desc(), feedback.c.at.desc(), feedback.c.id
    place = func.row_number().over(partition_by=feedback.c.card, order_by=newest_first)
    its_call = assessments.c.id == func.substr(feedback.c.card, 1, 33).concat("000")
    decisions = (
        select(*feedback.c["topic", "outcome", "reason"], place.label("place"))
        .join(assessments, its_call)
        .where(feedback.c.topic != "", *chosen)
        .subquery()
    )
    columns = decisions.c.topic, decisions.c.outcome, decisions.c.reason
    last = select(*columns, func.count()).where(decisions.c.place == 1).group_by(*columns)
    for topic, outcome, reason, count in connection.execute(last):
        if outcome == "accepted":
            found.topics[topic].accepted += count
        else:
            found.topics[topic].overridden += count
            found.topics[topic].reasons[reason or "none given"] += count
