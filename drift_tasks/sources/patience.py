"""A time limit for reading, whatever the source. A driver or a disk that hangs cannot be interrupted, only left."""

from collections.abc import Generator
from contextlib import closing
from contextvars import copy_context
from datetime import timedelta
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
_END = object()


def impatiently(items: Generator[Item, None, None], limit: timedelta) -> Generator[Item, None, None]:
    """The items, made one at a time in a thread that is given up if one takes longer than the limit."""
    wishes: SimpleQueue[bool] = SimpleQueue()
    answers: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        try:
            with closing(items):
                while wishes.get():
                    answers.put(next(items, _END))
        except BaseException as error:
            answers.put(error)

    # A daemon, so that a hung read does not keep the process alive.
    thread = Thread(target=copy_context().run, args=(serve,), daemon=True)
    thread.start()
    is_idle = False
    try:
        while True:
            is_idle = False
            wishes.put(True)
            try:
                answer = answers.get(timeout=limit.total_seconds())
            except Empty:
                raise TimeoutError(
                    f"the source gave no rows for {limit.total_seconds():,.0f} s. Is it locked or out of reach? "
                    "If it is only slow, raise the source's timeout."
                ) from None
            is_idle = True
            if isinstance(answer, BaseException):
                raise answer
            if answer is _END:
                return
            yield answer
    finally:
        wishes.put(False)
        if is_idle:
            thread.join(limit.total_seconds())
