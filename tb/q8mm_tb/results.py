"""Reading what the simulator writes: its log as it grows, and each test's verdict in the end."""

import re
from pathlib import Path
from xml.etree import ElementTree

from q8mm.tools.process import excerpt
from q8mm_tb.report import Case
from q8mm_tb.run import LOG_FILE, RESULTS_FILE
from q8mm_tb.selection import Choice, case_name

_STARTED = re.compile(r"running (q8mm_.+) \((\d+)/(\d+)\)")
_ENDED = re.compile(r"cocotb\.regression +(q8mm_.+) (passed|failed|skipped)\b")
_ASSERTION = re.compile(r"^(?:\[(\d+)\] )?(.*%(?:Error|Fatal).*)$", re.MULTILINE)
_SAVED = re.compile(r"^The job is saved.*", re.MULTILINE)
_INDENT = " " * 20  # cocotb indents the further lines of a message by more than this.


def read_cases(folder: Path, accident: str | None, choices: list[Choice]) -> tuple[list[Case], int]:
    """The tests that ran or were skipped, and how many more there were.

    The verdicts come from cocotb's XML, since the exit status is 0 for a test that failed or never ran.
    `accident` tells what went wrong with the process, if anything.
    """
    log = (folder / LOG_FILE).read_text(errors="replace")
    assertion, tests = _assertion(log), ",".join(choice.name for choice in choices)
    try:
        elements = list(ElementTree.parse(folder / RESULTS_FILE).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        if "No tests were discovered" in log or ("No tests left after filtering" in log and not accident):
            return [], 0
        if not (started := _STARTED.findall(log)):
            return [Case(tests, f"{accident or 'the bench could not start'}:\n{excerpt(log)}")], 0
        fatal, number, total = started[-1]
        cases = [
            Case(case_name(name, choices), "see the log" if end == "failed" else None, end == "skipped")
            for name, end in _ENDED.findall(log)
            if name != fatal
        ]
        cases.append(Case(case_name(fatal, choices), assertion or f"{accident}:\n{excerpt(log)}"))
        return cases, int(total) - int(number)
    cases = []
    for element in elements:
        name = case_name(f"{element.get('classname')}.{element.get('name')}", choices)
        problem = next((child for child in element if child.tag in ("failure", "error")), None)
        if problem is None:
            cases.append(Case(name, None, skipped=element.find("skipped") is not None))
            continue
        whole = ElementTree.tostring(problem, "unicode")
        if "RegressionTerminated" in whole:
            break
        message = problem.get("message") or problem.get("error_msg") or problem.text or "failed"
        if "SimFailure" in whole:
            cases.append(Case(name, assertion or message))
            break
        cases.append(Case(name, _timed(message, element)))
    never_ran = len(elements) - len(cases)
    if accident and not any(case.failure for case in cases):
        cases.append(Case(tests, f"{accident}:\n{excerpt(log)}"))
    return cases, never_ran


def _assertion(log: str) -> str | None:
    """With the job that was then saved. Verilator gives the time as a bare number."""
    if not (found := _ASSERTION.search(log)):
        return None
    when = f"at {found[1]} ns: " if found[1] else ""
    return "\n".join([when + found[2], *_SAVED.findall(log, found.end())])


class Echo:
    """Prints a log's lines as they come, but for those that the report tells better, and only once."""

    def __init__(self) -> None:
        self._in_failure = self._ended = False

    def __call__(self, line: str) -> None:
        self._ended |= bool(_ASSERTION.match(line))  # cocotb then calls each test that never ran a failure.
        in_traceback = self._in_failure and (line.startswith(_INDENT) or not line.strip())
        self._in_failure = in_traceback or any(end == "failed" for _, end in _ENDED.findall(line))
        if not (self._ended or in_traceback):
            print(line, end="", flush=True)


def _timed(message: str, element: ElementTree.Element) -> str:
    end = element.find("properties/property[@name='sim_time_stop']")
    if end is None or re.search(r"\bat \d+ ns", message):
        return message
    return f"{message}\nThe test ended at {float(end.attrib['value']):.0f} ns."
