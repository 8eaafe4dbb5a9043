"""Clients that run transactions in the background.

    with Load(lambda: pooler.value("select 1")) as load:      # an exception in the step fails the test
        load.advance(50)                                      # waits for 50 more steps
        pooler.reload()
        load.advance(50)
"""
import threading
from concurrent.futures import ThreadPoolExecutor

from .system import wait_until


class Load:
    def __init__(self, step, threads=4):
        self.step, self.counts = step, [0] * threads
        self.stopping = threading.Event()
        self.pool = ThreadPoolExecutor(threads)
        self.runs = [self.pool.submit(self._repeat, index) for index in range(threads)]

    def _repeat(self, index):
        while not self.stopping.is_set():
            self.step()
            self.counts[index] += 1

    @property
    def steps(self):
        return sum(self.counts)

    def advance(self, steps):
        goal = self.steps + steps
        wait_until(lambda: self.steps >= goal or any(run.done() and run.result() for run in self.runs), "progress")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.pool.shutdown()
        for run in self.runs:
            run.result()
