"""The 80 known ways in which poolers fail are each the subject of a test."""
import re
from pathlib import Path


def test_every_case_has_a_test():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    covered = {int(number) for name in re.findall(r"^(?:async )?def test_case_([\d_]+)", sources, re.MULTILINE)
               for number in name.split("_") if number}
    assert sorted(set(range(1, 81)) - covered) == []
