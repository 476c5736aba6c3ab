"""`slfn report`."""

import argparse
import re
from pathlib import Path

from slfn.experiment import OUTPUTS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "slfn report", description="Say which method is best, in the terminal, HTML, Markdown, LaTeX and CSV."
    )
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="*",
        help=f"a sweep's folder or an MLflow experiment's name (default: the latest sweep in {OUTPUTS}/)",
    )
    parser.add_argument(
        "--uri", help="the experiments' store, as tracking.uri (default: the one that runs log to)"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        type=Path,
        help=f"where to write (default: report/ in a single sweep's folder, else in {OUTPUTS}/reports/)",
    )
    return parser


def _default_output(names: list[str]) -> Path:
    from slfn.experiment.report.sources import holds_results

    if len(names) == 1 and holds_results(Path(names[0])):
        return Path(names[0], "report")
    stem = "+".join(Path(name).name for name in names)
    return OUTPUTS / "reports" / re.sub(r"[^\w+-]", "_", stem)[:60]


def main(argv: list[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    from slfn.experiment.report import sources

    names = args.sources or [sources.default_source(args.uri)]
    results = sources.results(*names, uri=args.uri)

    from slfn.experiment.report.assembly import Report

    report, output = Report(results, ", ".join(names)), args.output or _default_output(names)
    try:
        report.write(output)
    finally:  # a folder that cannot be written does not cost the tables, nor a closed pipe the files
        print(report)
    print(f"Wrote {output / 'report.html'}, and beside it Markdown, LaTeX, CSV and the figures.")
    return 0
