"""A whole report: for the terminal, and as the files of a folder."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Template

from slfn.errors import SlfnError
from slfn.experiment.report import records
from slfn.experiment.report.comparison_tables import matches_table, pairs_table
from slfn.experiment.report.formats import Table, as_csv, as_markdown, as_text, markdown_text
from slfn.experiment.report.groups import group_runs, tasks_of
from slfn.experiment.report.plots import Plot, plots_of
from slfn.experiment.report.runs import Run
from slfn.experiment.report.tables import published_tables, results_table, settings_table
from slfn.files import atomic_write
from slfn.registry import GROUPS


@dataclass
class Report:
    source: str
    runs: list[Run]

    def __post_init__(self) -> None:
        self.title = f"slfn report: {self.source}"
        self.groups = group_runs(self.runs)
        self.tasks = tasks_of(self.groups)
        self.tables = [
            results_table(self.groups),
            *published_tables(self.groups),
            *_filled(matches_table(self.tasks)),
        ]
        self.pairs = _filled(pairs_table(self.tasks))
        self.appendix = [*self.pairs, settings_table(self.groups)]

    def overview(self) -> str:
        finished = sum(len(group.finished) for group in self.groups)
        failed = sum(len(group.failed) for group in self.groups)
        repeats = len(self.runs) - finished - failed
        text = f"Runs: {finished} finished, {failed} failed or killed."
        if repeats:
            text += f" A repeated job counts once, by its newest finished run: {repeats} left out."
        if changed := self._changed_versions():
            text += f" The runs come from more than one version of: {', '.join(changed)}."
        return text

    def _changed_versions(self) -> list[str]:
        runs = [run for group in self.groups for run in group.finished]
        seen = {item for run in runs for item in run.versions.items() if item[0] not in GROUPS}
        return sorted(name for name, count in Counter(name for name, _ in seen).items() if count > 1)

    def text(self) -> str:
        return "\n".join([f"{self.title}\n{self.overview()}\n", *map(as_text, self.tables + self.pairs)])

    def markdown(self, plots: list[list[Plot]]) -> str:
        parts = [f"# {markdown_text(self.title)}\n", f"{self.overview()}\n", *map(as_markdown, self.tables)]
        for number, task in enumerate(self.tasks):
            parts.append(f"## Plots: {markdown_text(task.name)}\n")
            parts += [f"![{p.title}]({_plot_path(number, p)})\n\n{p.caption}\n" for p in plots[number]]
        return "\n".join([*parts, *map(as_markdown, self.appendix)])

    def html(self, plots: list[list[Plot]]) -> str:
        source = files(__package__).joinpath("page.html").read_text("utf-8")
        return Template(source, autoescape=True, trim_blocks=True).render(
            title=self.title,
            overview=self.overview(),
            tables=self.tables,
            appendix=self.appendix,
            plots_by_task=zip((task.name for task in self.tasks), plots, strict=True),
            base64=b64encode,
        )

    def write(self, folder: Path) -> None:
        try:
            (folder / "plots").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SlfnError(
                f"Cannot write the report to {folder}: {error.strerror}. Choose another folder with -o."
            ) from error
        plots = [plots_of(task) for task in self.tasks]
        texts = {
            "report.html": self.html(plots),
            "report.md": self.markdown(plots),
            "report.csv": as_csv(records.result_records(self.groups)),
            "matches.csv": as_csv(records.match_records(self.tasks)),
            "pairs.csv": as_csv(records.pair_records(self.tasks)),
        }
        contents = {name: text.encode(errors="replace") for name, text in texts.items()}
        contents |= {_plot_path(number, plot): plot.svg for number, its in enumerate(plots) for plot in its}
        for name, content in contents.items():
            with atomic_write(folder / name) as file:
                file.write(content)


def _filled(table: Table) -> list[Table]:
    return [table] if table.rows else []


def _plot_path(task_number: int, plot: Plot) -> str:
    return f"plots/{task_number + 1}-{plot.name}.svg"
