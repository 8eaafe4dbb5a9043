"""Repeated measurements of one quantity."""
import statistics
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One value for each round. Two figures are compared round by round, so that the machine's drift cancels."""

    rounds: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def __truediv__(self, other: "Figure") -> "Figure":
        return figure(a / b for a, b in zip(self.rounds, other.rounds, strict=True))

    def __mul__(self, factor: float) -> "Figure":
        return figure(value * factor for value in self.rounds)

    def __sub__(self, other: "Figure") -> "Figure":
        return figure(a - b for a, b in zip(self.rounds, other.rounds, strict=True))


def figure(values: Iterable[float]) -> Figure:
    return Figure(tuple(values))


def once(value: float) -> Figure:
    return Figure((value,))


def highest(figures: Iterable[Figure]) -> Figure:
    return max(figures, key=lambda candidate: candidate.median)
