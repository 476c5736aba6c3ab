"""The `slfn report` command, which compares the methods in some results and writes the report's files."""

import argparse
import re
from pathlib import Path

from slfn.experiment import OUTPUTS

_MAX_FOLDER_NAME_LENGTH = 60


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "slfn report", description="Say which method is best, in the terminal, HTML, Markdown, LaTeX and CSV."
    )
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="*",
        help="a folder of results or an MLflow experiment's name (default: the latest command's results)",
    )
    parser.add_argument(
        "--uri", help="the experiments' store, as tracking.uri (default: the one that runs log to)"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        type=Path,
        help=f"where to write (default: report/ in the folder of results, else in {OUTPUTS}/reports/)",
    )
    return parser


def _default_output(sources: list[str]) -> Path:
    from slfn.experiment.report.result_files import holds_results

    if len(sources) == 1 and holds_results(Path(sources[0])):
        return Path(sources[0], "report")
    joined_names = "+".join(Path(source).name for source in sources)
    folder_name = re.sub(r"[^\w+-]", "_", joined_names)
    return OUTPUTS / "reports" / folder_name[:_MAX_FOLDER_NAME_LENGTH]


def main(argv: list[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    from slfn.experiment.report.assembly import report_on_sources  # slow, and --help does not need it

    report, sources = report_on_sources(args.sources, args.uri)
    output = args.output or _default_output(sources)
    try:
        report.write(output)
    finally:  # a folder that cannot be written does not cost the tables, nor a closed pipe the files
        print(report)
    print(f"Wrote {output / 'report.html'}, and beside it Markdown, LaTeX, CSV and the figures.")
    return 0
