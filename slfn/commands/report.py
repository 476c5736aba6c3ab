"""`slfn report`."""

import argparse
import re
from pathlib import Path

from slfn.experiment import OUTPUTS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "slfn report", description="Turn a sweep into a terminal table, CSV, Markdown and an HTML page."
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


def _default_output(names: list[str], folders: list[str]) -> Path:
    if len(names) == 1 and folders:
        return Path(folders[0], "report")
    stem = "+".join(Path(name).name for name in names)
    return OUTPUTS / "reports" / re.sub(r"[^\w+-]", "_", stem)[:60]


def main(argv: list[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    import json

    from slfn.experiment.report import sources
    from slfn.experiment.report.documents import Report
    from slfn.experiment.report.frame import key_columns, metric_columns
    from slfn.experiment.report.runs import Run

    names = args.sources or [sources.default_source(args.uri)]
    folders = [name for name in names if sources.holds_results(Path(name))]
    frame = sources.results(*names, uri=args.uri)
    runs = [
        Run.from_result(
            dict(row.dropna())
            | {
                "requested": json.loads(row["requested"]),
                "metrics": dict(row[metric_columns(frame)].dropna()),
            }
            | {"params": dict(row[key_columns(frame)].dropna())}
        )
        for _, row in frame.iterrows()
    ]
    report, output = Report(", ".join(names), runs), args.output or _default_output(names, folders)
    try:
        report.write(output)
    finally:  # a folder that cannot be written does not cost the tables, nor a closed pipe the files
        print(report.text())
    print(f"Wrote {output / 'report.html'}, and beside it report.md and report.csv.")
    return 0
