"""Time toolkit beside its peers. A ratio is the best peer's figure over toolkit's: above 1, it wins."""

import argparse
import importlib
import sys
from pathlib import Path

from tests.benchmarks import harness, report
from tests.corpus import corpus_path


def main():
    suites = sorted(path.stem for path in Path(__file__).with_name("suites").glob("*.py"))
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=["main"], metavar="SUITE", help=", ".join(suites))
    parser.add_argument("--rounds", type=int, default=3, help="keep the best of this many (default: 3)")
    parser.add_argument(
        "--jobs", default="", metavar="TEXT", help="run only the jobs with this in their title"
    )
    parser.add_argument(
        "--library", action="append", choices=harness.LIBRARIES, help="run only this; repeatable"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the headline ratios")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite {', '.join(sorted(unknown))}; choose from {', '.join(suites)}")
    if not corpus_path().is_dir():
        parser.error(f"no tool corpus at {corpus_path()}; set TOOLKIT_CORPUS")

    modules = [importlib.import_module(f"tests.benchmarks.suites.{suite}") for suite in options.suites]
    jobs = [job for module in modules for job in module.JOBS if options.jobs in job.title]
    if not jobs:
        parser.error(f"no job's title has {options.jobs!r}")
    rows, failures = harness.run(jobs, options.library or harness.LIBRARIES, options.rounds)

    print(report.table(rows))
    if options.json:
        options.json.write_text(report.as_json(rows), encoding="utf-8")
    if options.chart:
        options.chart.write_text(report.chart(rows), encoding="utf-8")
    for (title, library), error in failures.items():
        print(f"FAILED: {library} at '{title}': {error}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
