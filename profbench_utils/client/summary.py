"""What a run reports when it ends."""

import math
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from profbench_utils.client.costs import total
from profbench_utils.errors import RunStopped

INTERRUPTED = "Interrupted."


@dataclass(repr=False)
class Summary:
    """What one run did or, for a dry run, is likely to do. None is unknown."""

    name: str
    calls: int = 0  # replies paid for in this run
    cached: int = 0  # pairs or reports that needed no call
    unscored: int = 0  # pairs with no verdict, or reports not obtained
    tokens_in: int | None = 0
    tokens_out: int | None = 0
    cost: float | None = 0.0  # US dollars at list price
    billed: float | None = 0.0
    worst_cost: float | None = 0.0  # of a dry run, if every reply filled its cap
    dry_run: bool = False
    departures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stopped: str | None = None
    is_shut_out: bool = False  # stopped by a wrong key, an empty account or a server that is not there
    parts: list["Summary"] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, parts: list["Summary"]) -> Self:
        sums = ("calls", "cached", "unscored", "tokens_in", "tokens_out", "cost", "billed", "worst_cost")
        whole = cls(name, **{key: total(getattr(part, key) for part in parts) for key in sums}, parts=parts)
        whole.dry_run = any(part.dry_run for part in parts)
        whole.departures = [f"{part.name}: {text}" for part in parts for text in part.departures]
        whole.stopped = next((part.stopped for part in reversed(parts) if part.stopped), None)
        return whole

    def count_gaps(self, reasons: list[str]) -> None:
        self.unscored = len(reasons)
        self.notes += [f"{count:,} unscored: {reason}" for reason, count in Counter(reasons).most_common(3)]

    def unless_stopped(self) -> Self:
        if self.stopped:
            raise RunStopped(f"The run stopped early. All that was paid for is kept; run it again to go on.\n{self}")
        return self

    def __repr__(self) -> str:
        tokens = " and ".join(
            "unknown" if count is None else f"{count:,}" for count in (self.tokens_in, self.tokens_out)
        )
        if self.dry_run:
            lines = [f"{self.name}: would make {self.calls:,} calls; {self.cached:,} cached"]
            spend = f"Tokens in and out: about {tokens}. Cost: {dollars(self.cost, 'about ')}"
            spend += f", at most {dollars(self.worst_cost)}." if self.worst_cost else "."
        else:
            lines = [f"{self.name}: {self.calls:,} calls, {self.cached:,} cached, {self.unscored:,} unscored"]
            spend = f"Tokens in and out: {tokens}. List price: {dollars(self.cost)}. Billed: {dollars(self.billed)}."
        details = [spend] * bool(self.calls) + self.notes + [repr(part) for part in self.parts]
        if not self.parts:
            details += [f"Departure: {text}" for text in self.departures]
            details += [f"Stopped: {self.stopped}"] * bool(self.stopped)
        return "\n".join(lines + [textwrap.indent(text, "  ") for text in details])


def dollars(amount: float | None, prefix: str = "") -> str:
    """Cents, and more digits where that would hide a small amount."""
    if amount is None:
        return "unknown"
    return f"{prefix}${amount:,.{max(2, 2 - math.floor(math.log10(amount or 1)))}f}"
