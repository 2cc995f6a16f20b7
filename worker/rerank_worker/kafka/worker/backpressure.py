"""How much output may wait for Kafka."""

import time

MIN_BYTES, FIRST_BYTES, MAX_BYTES = 2**15, 2**19, 16 * 2**20
_QUICK_S, _SLOW_S = 1, 2
_GROWTH_INTERVAL_S = 0.25


class SendWindow:
    """About what Kafka takes in a second or two.

    Under a quota, or over a slow link, more than that would outlast a transaction's timeout, a
    rebalance or a stop, and be served twice.
    """

    def __init__(self) -> None:
        self.size = FIRST_BYTES
        self._was_full = False
        self._grow_at = 0.0

    def restart(self) -> None:
        """After a fault, which may have been a delivery too large to end in time."""
        self.size = max(min(self.size // 2, FIRST_BYTES), MIN_BYTES)

    def admits(self, unsent_bytes: int) -> bool:
        self._was_full |= unsent_bytes > self.size
        return unsent_bytes <= self.size

    def delivery_took(self, seconds: float) -> None:
        now = time.monotonic()
        if seconds > _SLOW_S:
            self.size = max(int(self.size * _QUICK_S / seconds), MIN_BYTES)
            self._was_full, self._grow_at = False, now + _SLOW_S
        elif seconds < _QUICK_S and self._was_full and now > self._grow_at:
            self.size = min(2 * self.size, MAX_BYTES)
            self._was_full, self._grow_at = False, now + _GROWTH_INTERVAL_S
