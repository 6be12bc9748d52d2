"""Gathers what sanitizers report, from every process of a test run. See tests/rig/process.cc."""

import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = "sanitizers"
LONGEST_TEXT = 12000


@dataclass
class Report:
    # The test, the program and its pid.
    name: str
    summary: str
    text: str


def prepare(logs: Path) -> None:
    (logs / FOLDER).mkdir()
    logs.chmod(0o711)
    (logs / FOLDER).chmod(0o1733)


def environment(logs: Path) -> list[str]:
    """The path comes last, because the rig adds the name of the running test to it."""
    return [f"{sanitizer}_OPTIONS=log_exe_name=1:log_path={logs / FOLDER}/report"
            for sanitizer in ("ASAN", "UBSAN", "TSAN")]


def collect(logs: Path) -> list[Report]:
    """An empty file is no report: the symbol helper opens its own before entering its sandbox."""
    reports = []
    for file in sorted((logs / FOLDER).iterdir()):
        if text := file.read_text(errors="replace").strip():
            summary = re.search(r"^SUMMARY: (.*)", text, re.MULTILINE)
            reports.append(Report(file.name, summary[1] if summary else text.splitlines()[0],
                                  text[:LONGEST_TEXT]))
    return reports
