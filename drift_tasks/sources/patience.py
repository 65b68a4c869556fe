"""A time limit for reading, whatever the source. A driver or a disk that hangs cannot be interrupted, only left."""

from collections.abc import Generator
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from contextvars import copy_context
from datetime import timedelta
from queue import SimpleQueue
from threading import Thread


def impatiently[Item](items: Generator[Item], limit: timedelta) -> Generator[Item]:
    """The items, made one at a time in a thread that is given up if one takes longer than the limit."""
    asked: SimpleQueue[Future[Item | None] | None] = SimpleQueue()

    def serve() -> None:
        with suppress(Exception), closing(items):  # nobody waits to hear that closing failed
            while answer := asked.get():
                try:
                    answer.set_result(next(items, None))
                except BaseException as error:
                    answer.set_exception(error)

    # A daemon, so that a hung read does not keep the process alive, as an executor's thread would.
    thread = Thread(target=copy_context().run, args=(serve,), daemon=True)
    thread.start()
    try:
        while True:
            asked.put(answer := Future[Item | None]())
            if not wait([answer], limit.total_seconds()).done:
                raise TimeoutError(
                    f"the source gave no rows for {limit.total_seconds():,.0f} s. Is it locked or out of reach? "
                    "If it is only slow, raise the source's timeout."
                )
            if (item := answer.result()) is None:
                return
            yield item
    finally:
        asked.put(None)
        if answer.done():
            thread.join(limit.total_seconds())
