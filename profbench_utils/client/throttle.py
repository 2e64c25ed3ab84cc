"""How many calls may be in flight, and how closely they may follow each other."""

import asyncio
import statistics
from collections import deque
from time import monotonic

MOST_IN_FLIGHT = 256
REFUSALS_IN_A_ROW = 5
TOLERATED_SHARE = 0.025  # of refusals, once calls are paced


class Throttle:
    """Widens while replies stay quick, and paces calls once the endpoint shows a rate limit."""

    def __init__(self, start: int, fixed: int | None) -> None:
        self.limit = self.floor = fixed or start
        self.ceiling = fixed or MOST_IN_FLIGHT
        self.first_paces: list[float] = []
        self.gap = 0.0  # seconds between calls
        self.next_at = monotonic()
        self.tickets = self.slowed_at = self.pauses = self.futile_cuts = 0
        self.last_refused: deque[int] = deque(maxlen=REFUSALS_IN_A_ROW)
        self._start_measuring()

    def _start_measuring(self) -> None:
        self.since = max(self.next_at, monotonic())
        self.first_ticket, self.replies, self.refused = self.tickets, 0, 0

    async def turn(self) -> int:
        """Wait until a call may go, and number it. For one caller at a time."""
        while (delay := self.next_at - monotonic()) > 0:
            await asyncio.sleep(delay)
        self.next_at = max(self.next_at, monotonic() - self.gap) + self.gap
        self.tickets += 1
        return self.tickets

    def on_reply(self, seconds: float, tokens_out: int, in_flight: int) -> None:
        self.replies, self.pauses = self.replies + 1, 0
        self.gap *= 1 - min(self.replies / 12_000, 0.05)  # slowly near the last limit found, then faster
        pace = seconds / (1 + tokens_out / 50)  # a long reply is no sign of a queue
        # Back at the floor, the usual pace is measured further: the first few may have been quick by luck.
        if len(self.first_paces) < (7 if self.limit == self.floor else 5):
            self.first_paces.append(pace)
        if pace > 3 * statistics.median(self.first_paces):
            self.limit = max(self.floor, self.limit - 2)
        elif self.limit <= 3 * in_flight + 3:  # a limit that is not being used has not been tested
            self.limit = min(self.limit + 2, self.ceiling)

    def on_rate_limit(self, ticket: int, wait: float | None) -> None:
        """A real limit refuses call after call. Scattered refusals are noise, which slowing down would not cure."""
        self.refused += ticket > self.first_ticket
        if ticket <= self.slowed_at:
            return
        accepted = ticket - self.first_ticket - self.refused  # their replies may be minutes away
        self.last_refused.append(ticket)
        needed = min(REFUSALS_IN_A_ROW, self.limit)
        tripped = sum(abs(ticket - other) <= needed for other in self.last_refused) >= needed
        if not tripped and not (self.gap and self.refused > TOLERATED_SHARE * accepted):
            return
        if tripped:
            pause = max(wait or 0, min(0.25 * 2**self.pauses, 30))
            self.next_at, self.pauses = max(self.next_at, monotonic() + pause), self.pauses + 1
            self.slowed_at, self.limit = self.tickets, max(self.floor, self.limit // 2)
            # A guess, so that the refused calls do not all come back at once, until there is enough to measure.
            self.gap = min(max(2 * self.gap, pause / 20), pause)
        if accepted >= 10:
            self.gap = (max(self.next_at, monotonic()) - self.since) / accepted / 0.9
            self.slowed_at, self.futile_cuts = self.tickets, self.futile_cuts + 1 if accepted < 30 else 0
            self._start_measuring()
        if self.futile_cuts >= 4:  # slower and slower, and refused as often: the rate is not the cause
            self.gap = 0
