import time
from functools import partial

import numpy as np
import pytest

from scope_daemon.errors import ScopeError
from scope_daemon.threads import in_parallel
from scope_daemon.training.processes import in_processes
from scope_daemon.training.sets import coco
from scope_daemon.training.sets.writing import Entry, write_set


def test_workers_have_threads_of_their_own_and_answer_in_order():
    assert in_parallel(abs, [-1]) == [1]
    jobs = [partial(in_parallel, lambda n: 2 * n, range(count)) for count in range(5)]
    assert list(in_processes(jobs)) == [list(range(0, 2 * count, 2)) for count in range(5)]


def test_a_workers_error_reaches_the_caller():
    def fail():
        raise ScopeError("No such field.")

    with pytest.raises(ScopeError, match="No such field"):
        list(in_processes([fail]))


def test_after_its_deadline_a_set_keeps_its_fields_and_begins_no_more(tmp_path):
    makers = [lambda rng: Entry(np.ones((8, 8), np.complex64), {}, [], {})] * 4
    write_set(makers[:2], tmp_path, 0)
    write_set(makers, tmp_path, 0, deadline=time.monotonic())
    assert [example.image.id for example in coco.load_set(tmp_path)] == [0, 1]
