"""How a long study tells its caller how far it is."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    def __call__(self, items: Sequence[T], label: str, /) -> Iterable[T]: ...


def quietly(items: Sequence[T], label: str) -> Iterable[T]:
    return items
