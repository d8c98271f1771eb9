"""A limit on how often something is done, which allows a burst after a calm spell."""


class TokenBucket:
    def __init__(self, interval_s: float, burst: int) -> None:
        self._interval_s, self._burst = interval_s, burst
        self._empty_s = float("-inf")

    def tokens(self, time_s: float) -> int:
        return int(min(self._burst, (time_s - self._empty_s) / self._interval_s + 1e-6))

    def take(self, count: int, time_s: float) -> None:
        """Taking more than there are leaves no debt."""
        full_s = time_s - self._burst * self._interval_s
        self._empty_s = min(max(self._empty_s, full_s) + count * self._interval_s, time_s)
