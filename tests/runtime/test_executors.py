import contextlib
import dataclasses
import math
import subprocess
import sys

import pytest

from bayes_sym.errors import DeadlineExceeded
from bayes_sym.runtime import executors
from bayes_sym.runtime.executors import InlineExecutor
from bayes_sym.runtime.records import Frozen
from bayes_sym.runtime.timeout import Deadline

DISABLE_THREADS = """
import threading, time
def refuse_thread(self): raise RuntimeError("can't start new thread")
threading.Thread.start = refuse_thread
del time.thread_time
"""
DISABLE_PROCESSES = """
import os, sys
import sympy  # it imports ctypes itself
sys.modules.update(dict.fromkeys(["loky", "psutil", "ctypes", "_ctypes", "_multiprocessing"]))
vars(os).pop("fork", None)
"""
DISABLE_SCIPY = "import sys; sys.modules['scipy'] = None\n"
DERIVE_AND_CHECK = """
import sympy as sp
import bayes_sym as bs
from bayes_sym.homework.batch.grade import grade_submissions, solve_item
from bayes_sym.homework.batch.submissions import Student, Submission
from bayes_sym.parsing.problem_sheets import SheetProblem
from bayes_sym.runtime import executors, timeout

print(type(executors.get_executor()).__name__)
model = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"
problem = bs.Problem(model)
result = problem.solve()
assert result.verification.status == "verified"
assert abs(result.evaluate(a=2, b=3, n=5, x=4) - 0.6) < 1e-12
assert problem.check("(x + a)/(n + a + b)").status == "correct"
assert problem.check("(x + a - 1)/(n + a + b - 2)").mistake == "mode-for-mean"
median = bs.Problem(model, loss="absolute").solve()
assert abs(median.evaluate(a=2, b=1, n=1, x=1) - 0.5 ** (1 / 3)) < 1e-9
submissions = [Submission(1, Student("s1"), "q1", "(x + a)/(n + a + b)"), Submission(2, Student("s2"), "q1", "x/n")]
rows = grade_submissions({"q1": solve_item(SheetProblem("q1", {"model": model}))}, submissions)
assert [row.status for row in rows] == ["correct", "incorrect"]
t = sp.Symbol("t")
assert timeout.run_in_worker(sp.limit, sp.sin(t) / t, t, 0, seconds=60) == 1
"""


@pytest.mark.parametrize(
    ("preamble", "executor_name"),
    [
        (DISABLE_THREADS + DISABLE_PROCESSES + DISABLE_SCIPY, "InlineExecutor"),
        (DISABLE_THREADS, "InlineExecutor"),
        (DISABLE_SCIPY, "ProcessExecutor"),
    ],
    ids=["minimal_platform", "no_threads", "no_scipy"],
)
def test_derivation_and_homework_run_on_restricted_platform(preamble, executor_name):
    process = subprocess.run([sys.executable, "-c", preamble + DERIVE_AND_CHECK], capture_output=True, text=True)
    assert (process.stdout.strip(), process.stderr, process.returncode) == (executor_name, "", 0)


def loop_forever(ignored_type):
    while True:
        with contextlib.suppress(ignored_type):
            (lambda: None)()


def test_inline_call_returns_result_or_raises_its_exception():
    assert InlineExecutor().run_call(math.sqrt, [9], 60) == 3
    with pytest.raises(ZeroDivisionError):
        InlineExecutor().run_call(divmod, [1, 0], 60)


def test_inline_timeout_passes_exception_handlers_and_restores_hooks():
    hooks = sys.gettrace(), sys.getprofile()
    with pytest.raises(DeadlineExceeded, match=r"0\.05 s"):
        InlineExecutor().run_call(loop_forever, [Exception], 0.05)
    assert (sys.gettrace(), sys.getprofile()) == hooks


def test_inline_timeout_repeats_discarded_interrupt(monkeypatch):
    def discard_first_interrupt():
        with contextlib.suppress(BaseException):
            loop_forever(Exception)
        loop_forever(Exception)

    monkeypatch.setattr(executors, "RETRY_SECONDS", 0.05)
    with pytest.raises(DeadlineExceeded):
        InlineExecutor().run_call(discard_first_interrupt, [], 0.05)


def test_nested_block_cannot_extend_deadline():
    deadline, other = Deadline(lambda: "expired"), Deadline(lambda: "other")
    with deadline.enforce_timeout(-1), deadline.enforce_timeout(60):
        other.check_expiry()
        with pytest.raises(DeadlineExceeded, match="expired"):
            deadline.check_expiry()
    deadline.check_expiry()


def test_record_is_immutable():
    class Record(Frozen):
        count: int

    record = Record(1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.count = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        del record.count
    assert {record: "value"}[Record(1)] == "value"


def test_record_generates_inherited_fields_on_first_use():
    class Base(Frozen):
        count: int
        labels: list = dataclasses.field(default_factory=list, compare=False)

    class Derived(Base):
        scale: int = 2

    restored = object.__new__(Derived)  # as in unpickling, which does not call __init__
    vars(restored).update(count=1, labels=["a"], scale=2)
    assert dataclasses.asdict(restored) == {"count": 1, "labels": ["a"], "scale": 2}
    assert restored == Derived(1) != Derived(1, scale=3)
    assert dataclasses.astuple(dataclasses.replace(Base(1), count=2)) == (2, [])
    with pytest.raises(TypeError, match="scale"):
        Base(1, scale=3)


FORKED_POOL = """
import math, os, time
from bayes_sym.errors import NotDerived
from bayes_sym.runtime import executors, timeout

def get_marker():
    return globals().get("marker")

def describe_call(function, *arguments, seconds=60):
    try:
        return timeout.run_in_worker(function, *arguments, seconds=seconds)
    except (NotDerived, ValueError) as error:
        return type(error).__name__

def run_calls(_):
    worker_id = describe_call(os.getpid)
    results = [describe_call(get_marker), describe_call(math.sqrt, -1), describe_call(os.getpid) == worker_id]
    return [*results, describe_call(*failing_call, seconds=seconds), os.path.exists(f"/proc/{worker_id}")]

marker = "inherited"
for *failing_call, seconds in (time.sleep, 600, 0.2), (os._exit, 1, 60):
    with executors.get_executor().open_pool(1) as map_calls:
        print(*next(map_calls(run_calls, [None])))

owner_id = os.getpid()
print(*executors.map_in_forks(lambda k: (k, os.getpid() == owner_id), range(3), 2))
print(*executors.map_in_forks(lambda k: k if os.getpid() == owner_id else os._exit(1), range(3), 3))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a pool forks only on Linux")
def test_forked_worker_inherits_state_and_is_killed_on_failure():
    process = subprocess.run([sys.executable, "-c", FORKED_POOL], capture_output=True, text=True)
    expected = [f"inherited ValueError True {error} False" for error in ("DeadlineExceeded", "NotDerived")]
    expected += ["(0, True) (1, False) (2, False)", "0 1 2"]
    assert (process.stdout.splitlines(), process.stderr) == (expected, "")
