"""Runs the checks of one model in parallel. A lane is a thread with workers of its own."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass

from kconform.checking.checker import Checked, Checker
from kconform.core.backend import Framework
from kconform.core.route import Route

#: How long to wait for a lane that was told to stop. One that runs a script ends with it.
_STOP_SECONDS = 2.0


@dataclass(frozen=True)
class Task:
    #: Tasks of one group go to one lane, in their order.
    group: Hashable
    work: Callable[[Checker], Checked]
    #: An earlier group, whose lane holds what this task needs.
    after: Hashable = None


def sharing(route: Route) -> Hashable:
    """Return the task group of a route. Routes that start from the same SavedModel share one.

    Any other route is grouped with the routes of its toolchain.
    """
    return "SavedModel" if route.exports else route.toolchain


class Lanes:
    def __init__(self, checker: Checker, most: int) -> None:
        self._checkers = [checker]
        self._most = most
        #: The lane that has run each group.
        self._homes: dict[Hashable, Checker] = {}

    def keep_to(self, most: int) -> None:
        """Use at most this many lanes from here on."""
        self._most = min(self._most, most)

    def close(self) -> None:
        while len(self._checkers) > 1:
            self._checkers.pop().close()
        self._most = 1

    def run(
        self, tasks: Sequence[Task], framework: Framework
    ) -> Generator[tuple[int, Checked], None, None]:
        """Yield each task's number and its result as they arrive. Close it to stop the work."""
        groups: dict[Hashable, list[int]] = {}
        for number, task in enumerate(tasks):
            groups.setdefault(task.group, []).append(number)
        alone = list(range(len(tasks)))
        if (count := min(self._most, len(groups))) > 1:
            while len(self._checkers) < count:
                self._checkers.append(self._checkers[0].beside())
            for checker in self._checkers:
                checker.pool.start(framework)
            # Long work goes first: the large groups, then the converters, which are listed last.
            waiting = sorted(groups.values(), key=len)[::-1]
            yield from self._side_by_side(tasks, waiting, alone)
            if alone:
                self.close()
                self._checkers[0].pool.workers.renew()
        for number in alone:
            yield number, tasks[number].work(self._checkers[0])

    def _side_by_side(
        self, tasks: Sequence[Task], waiting: list[list[int]], left: list[int]
    ) -> Iterator[tuple[int, Checked]]:
        """Yield results from all lanes, and take their numbers out of `left`.

        A task that ran out of memory stays in `left`, since it may fit alone.
        """
        arrivals: queue.SimpleQueue[tuple[int, Checked] | BaseException] = queue.SimpleQueue()
        lock = threading.Lock()

        def take(checker: Checker) -> list[int]:
            """Claim the first waiting group that this lane may run, or return an empty list."""
            with lock:
                for group in waiting:
                    if self._homes.get(tasks[group[0]].after, checker) is checker:
                        waiting.remove(group)
                        self._homes[tasks[group[0]].group] = checker
                        return group
            return []

        def work(checker: Checker) -> None:
            try:
                while group := take(checker):
                    for number in group:
                        arrivals.put((number, tasks[number].work(checker)))
            except BaseException as error:
                arrivals.put(error)

        threads = [threading.Thread(target=work, args=[c], daemon=True) for c in self._checkers]
        try:
            for thread in threads:
                thread.start()
            for _ in tasks:
                arrived = arrivals.get()
                if isinstance(arrived, BaseException):
                    raise arrived
                number, result = arrived
                if not result.lacked_memory:
                    left.remove(number)
                    yield number, result
        except BaseException:
            for checker in self._checkers:
                checker.pool.stop()
            raise
        finally:
            for thread in threads:
                if thread.is_alive():
                    thread.join(_STOP_SECONDS)
