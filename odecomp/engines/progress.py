"""A progress bar that costs nothing, not even an import, in runs shorter than a second."""

from contextlib import AbstractContextManager
from time import monotonic
from typing import Any, Self

from odecomp.engines.interrupts import on_interrupt

_QUIET_SECONDS = 1.0


class Progress:
    """A context manager that shows one stage at a time on stderr, if `enabled`."""

    def __init__(self, enabled: bool = False) -> None:
        self._enabled = enabled
        self._began = monotonic()
        self._bar: Any = None
        self._label, self._unit, self._done = "", "", 0
        self._total: int | None = None
        #: Ctrl-C has asked the work to end early, with what it has.
        self.interrupted = False

    def stage(self, label: str, unit: str, total: int | None = None, done: int = 0) -> None:
        """Start counting `unit`s afresh. With a `total`, the bar shows the time left."""
        self._close()
        self._label, self._unit, self._total, self._done = label, unit, total, done

    def add(self, count: int, unit: str, remark: str = "") -> bool:
        """Report work done, and learn whether to stop. Only the present stage's unit is counted."""
        count *= unit == self._unit
        self._done += count
        if self._bar is not None:
            if remark:
                self._bar.set_postfix_str(remark, refresh=False)
            self._bar.update(count)
        elif self._enabled and self._is_long():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label,
                unit=f" {self._unit}",
                total=self._total,
                initial=self._done,
                postfix=remark,
                leave=False,
            )
        return self.interrupted

    def answering_interrupts(self) -> AbstractContextManager[None]:
        """Within this, the first Ctrl-C only sets `interrupted`.

        In a run that is still short it is raised as usual, or a loop of fits could not be stopped.
        """

        def note() -> None:
            second, self.interrupted = self.interrupted, True
            if second or not self._is_long():
                raise KeyboardInterrupt

        return on_interrupt(note)

    def _is_long(self) -> bool:
        return monotonic() - self._began > _QUIET_SECONDS

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()
