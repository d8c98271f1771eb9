"""When a watch is short enough of CPU time to decode only the key frames of its still cameras."""

from fedfire.progress import log

_SPAN_S = 8
_SHORT_SHARE = 0.7
"""Of the cores, over that span."""
_LASTS_S = 600
"""Saving lowers the load that began it, so it must not end as soon as that falls."""


class CpuSaving:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._span: tuple[float, float] | None = None
        """When it began, and the process's CPU time then."""
        self._until_s = float("-inf")

    def update(self, time_s: float, cpu_s: float, is_overloaded: bool) -> bool:
        """Whether to save now. Other programs can overload a watch that uses little itself."""
        began_s, began_cpu_s = self._span = self._span or (time_s, cpu_s)
        if (span_s := time_s - began_s) >= _SPAN_S:
            self._span = (time_s, cpu_s)
            if is_overloaded or cpu_s - began_cpu_s >= _SHORT_SHARE * self._cores * span_s:
                if self._until_s < 0:
                    log.info(
                        "The machine is busy. While it is, a camera whose view is still may be"
                        " checked only at its key frames, at least every 2 s."
                    )
                self._until_s = time_s + _LASTS_S
        return time_s < self._until_s
