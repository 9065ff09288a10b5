"""What is wrong with an answer, if anything. An error must never pass for a fast call."""

from benchmarks.datasets import Json


def ours(cards: list[Json], size: int) -> str:
    by_topic = {card["source"]["topic"]["code"]: card for card in cards}
    if any("could not be read" in f"{c['summary']} {c['detail']}".lower() for c in cards):
        return "part of the chart could not be read"
    if "deliriumPresent" in by_topic:
        return ""
    if "deliriumRisk" not in by_topic:
        return "there is no risk card"
    scored = "delirium-cds.assessment" in by_topic["deliriumRisk"].get("extension", ())
    is_exempt = "was delirious just before the operation" in by_topic["deliriumRisk"]["detail"]
    return "" if scored or is_exempt else "the model was not run"


def peer(cards: list[Json], size: int) -> str:
    counted = [card["summary"] for card in cards] == [f"{size} resources"]
    return "" if counted else "the count is wrong"
