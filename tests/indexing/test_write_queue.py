import contextlib
import functools

import pytest

from visword.indexing.write_queue import WriteQueue


def test_writes_run_in_order_and_none_follows_a_failure():
    written = []

    def write_batch(number):
        if number == 5:
            raise OSError("disk full")
        written.append(number)

    with pytest.raises(OSError, match="disk full"), contextlib.closing(WriteQueue(max_pending=3)) as queue:
        for number in range(20):
            queue.submit(functools.partial(write_batch, number))
    assert written == [0, 1, 2, 3, 4]
    assert number <= 5 + 3
