"""Runs inside a suite's process, and appends each test's outcome to the file OUTCOMES, as a line of JSON.

A test is first recorded as hung, which a later line corrects. If it does hang, the process ends. Tests that the file
already names are left out, so starting the process again goes on with the next.
"""
import faulthandler
import json
import os
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OUTCOMES = Path(os.environ.get("OUTCOMES", ""))
TEST_SECONDS = 90


def read(path: Path) -> dict[str, dict[str, str]]:
    """Each test's last record."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {record["test"]: record for record in map(json.loads, lines)}


def write(path: Path, test: str, outcome: str, detail: str = "") -> None:
    with path.open("a") as file:
        print(json.dumps({"test": test, "outcome": outcome, "detail": detail}), file=file)


class Recorder(unittest.TextTestResult):
    """What fails outside any test, such as the set-up of a class, is recorded under the name that unittest gives it."""

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.skips = len(self.skipped)
        self.problems: list[str] = []
        write(OUTCOMES, test.id(), "hung")
        faulthandler.dump_traceback_later(TEST_SECONDS, exit=True, file=sys.__stderr__)

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        if isinstance(test, unittest.TestCase):
            self.problems.append(self.errors[-1][1])
        else:
            write(OUTCOMES, test.id(), "failed", self.errors[-1][1])

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addError(test, err)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            self.addError(test, err)

    def stopTest(self, test: unittest.TestCase) -> None:
        faulthandler.cancel_dump_traceback_later()
        outcome = "failed" if self.problems else "skipped" if len(self.skipped) > self.skips else "passed"
        write(OUTCOMES, test.id(), outcome, "".join(self.problems))
        super().stopTest(test)


def flatten(tests: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in tests:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def remaining(tests: unittest.TestSuite) -> unittest.TestSuite:
    done = read(OUTCOMES)
    return unittest.TestSuite(test for test in flatten(tests) if test.id() not in done)


def load(name: str) -> unittest.TestSuite:
    """A suite that discovers its tests names them without their package, and those names must load too."""
    sys.path.append("tests")
    return unittest.defaultTestLoader.loadTestsFromName(name)


if __name__ == "__main__":
    unittest.TextTestRunner(resultclass=Recorder).run(remaining(unittest.TestSuite(map(load, sys.argv[1:]))))
