"""The Report class, which turns results into sections for a notebook, a terminal or a folder of files."""

import os
from functools import cached_property
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from slfn import registry
from slfn.errors import SlfnError
from slfn.experiment.report import (
    answer,
    columns,
    diagnostics,
    method_tables,
    plots,
    provenance,
    rank_plots,
    rank_tables,
    sources,
    tables,
    thresholds,
)
from slfn.experiment.report.canvas import Plot, report_style
from slfn.experiment.report.data_sets import DEFAULT_TEST_RATIO, DataSet, data_sets_of
from slfn.experiment.report.documents import Document, Section
from slfn.experiment.report.folder import write_files
from slfn.experiment.report.formats import Table, as_csv
from slfn.experiment.report.headline import headline
from slfn.experiment.report.jobs import label_jobs
from slfn.experiment.report.latex import as_latex
from slfn.experiment.report.ranking import Ranking
from slfn.experiment.report.records import records

MAX_PLOTS = 20  # for all the data sets together, since each takes a fifth of a second
_MAX_TRUETYPE_FIGURES = 5
_MAX_DATA_SETS_PRINTED_IN_FULL = 5
_HOW_METHODS_ARE_COMPARED = (
    "In each data set's table, a method is behind the leader by the mean difference on the seeds and folds "
    "that both finished. Its interval is Nadeau and Bengio's, which allows for the rows that those runs "
    "share, and p has Holm's correction for all pairs of methods."
)
_HOW_TIME_IS_COUNTED = (
    "Times are means for one job. In every table and plot, training time includes the job's search for "
    "its settings."
)


def report(results: pd.DataFrame | sources.Source | None = None) -> "Report":
    """Compare the methods in some results, with significance tests, tables and plots.

    It takes what `slfn.sweep` or `slfn.results` returned, some of its rows, or a source of results.

    Parameters
    ----------
    results : pandas.DataFrame, str or path, default=None
        What `slfn.sweep` or `slfn.results` returned, or some of its rows; or a folder of results, or the
        name of an MLflow experiment. None reads the results of the latest command.

    Returns
    -------
    Report
        It shows itself in a notebook, and prints as text.
    """
    if isinstance(results, pd.DataFrame):
        return Report(results)
    return report_on_sources([os.fspath(results)] if results else [])[0]


def report_on_sources(names: list[str], uri: str | None = None) -> tuple["Report", list[str]]:
    """Report on the named sources, or else on the default one. Return the report and the sources read."""
    sources_read = names or [sources.default_source(uri)]
    results = sources.results(*sources_read, uri=uri)
    title = ", ".join(sources_read)
    if not names and not uri:
        # A job that was skipped holds the command of the sweep that first ran it.
        commands = provenance.commands(results[~results["resumed"]])
        title += f", from the latest command: {commands[-1]}" if commands else ", from the latest command"
    return Report(results, title), sources_read


def _with_rows(*candidates: Table) -> list[Table]:
    return [table for table in candidates if table.rows]


class Report:
    """A comparison of methods, as `slfn.report` returns it. See docs/report.md for what it shows."""

    def __init__(self, results: pd.DataFrame, source: str = "") -> None:
        if results.empty or "algo" not in results:
            raise SlfnError(
                "There are no jobs to report on: give rows of slfn.results(), with all its columns."
            )
        self._title = f"slfn report: {source}" if source else "slfn report"
        self._n_attempts = len(results)
        self._jobs = label_jobs(results)
        self._data_sets = data_sets_of(self._jobs)
        self._ranking = Ranking.of(self._data_sets)
        self._variants = list(self._jobs["variant"].unique())
        self._plots_per_data_set = MAX_PLOTS // len(self._data_sets)

    @property
    def winner(self) -> str | None:
        """The method that is best beyond noise, if there is one."""
        if len(self._data_sets) == 1:
            return self._data_sets[0].winner
        return self._ranking.winner if self._ranking else None

    @property
    def answer(self) -> str:
        """The opening sentences, which say which method is best."""
        return "\n".join(self._opening)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables as they are shown, by the names of their LaTeX files."""
        return {name: table.frame() for name, table in self._tables.items()}

    @cached_property
    def numbers(self) -> dict[str, pd.DataFrame]:
        """The results at full precision, by the names of their CSV files."""
        return records(self._data_sets, self._ranking)

    @property
    def figures(self) -> dict[str, Figure]:
        """The Matplotlib figures, by the names of their files."""
        return {plot.name: plot.figure for plot in self._plots}

    def latex(self, name: str | None = None) -> str:
        """Return one of `tables` as LaTeX, by default the first. It needs booktabs and graphicx."""
        names = list(self._tables)
        if name is not None and name not in names:
            hint = registry.suggestion(name, names)
            raise SlfnError(f"The report has no table {name}.{hint} Its tables: {', '.join(names)}.")
        return as_latex(self._tables[name or names[0]])

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the report to a folder as HTML, Markdown, LaTeX and CSV, as `slfn report` does."""
        document = self._document
        texts = {
            "report.html": document.html(whole_page=True),
            "report.md": document.markdown(),
            "report.tex": document.latex(),
            **{f"tables/{name}.tex": as_latex(table) for name, table in self._tables.items()},
            **{f"{name}.csv": as_csv(frame) for name, frame in self.numbers.items()},
        }
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        for position, plot in enumerate(self._plots):
            files[f"plots/{plot.name}.svg"] = plot.svg
            files[f"plots/{plot.name}.pdf"] = plot.pdf(truetype=position < _MAX_TRUETYPE_FIGURES)
        write_files(Path(folder), files)

    def __repr__(self) -> str:
        return self._document.text(minor_tables=len(self._data_sets) <= _MAX_DATA_SETS_PRINTED_IN_FULL)

    def _repr_html_(self) -> str:
        return self._document.html(whole_page=False)

    @property
    def _tables(self) -> dict[str, Table]:
        sections = self._document.sections
        return {table.name: table for section in sections for table in _with_rows(*section.tables)}

    @property
    def _plots(self) -> list[Plot]:
        return [plot for section in self._document.sections for plot in section.plots]

    @property
    def _single_job(self) -> pd.Series | None:
        """The only job, if there is just one and it finished."""
        job = self._data_sets[0].jobs.iloc[0]
        return job if len(self._jobs) == 1 and job["finished"] else None

    @property
    def _opening(self) -> list[str]:
        job = self._single_job
        if job is not None and (paragraphs := headline(job.dropna().to_dict())):
            return [f"On {job['data_set']}, {paragraphs[0]}", *paragraphs[1:]]
        return answer.answer(self._data_sets, self._ranking)

    @cached_property
    def _document(self) -> Document:
        sections = []
        with report_style():
            if self._ranking:
                sections.append(self._ranking_section(self._ranking))
            if published := tables.published_tables(self._data_sets):
                sections.append(Section("The published figures", tables=published))
            for number, data_set in enumerate(self._data_sets, start=1):
                sections.append(self._data_set_section(data_set, number))
            if (job := self._single_job) is not None:
                of_job = columns.columns_section(self._data_sets[0], job), thresholds.thresholds_section(job)
                sections += filter(None, of_job)
        resolved = method_tables.resolved_settings_table(self._data_sets)
        tuning = method_tables.tuning_table(self._data_sets)
        sections.append(Section("Methods", self._method_notes(), _with_rows(resolved, tuning)))
        sections.append(self._provenance_section())
        opening = [*self._opening, *method_tables.tuning_summary(tuning)]
        return Document(self._title, opening, provenance.overview(self._jobs, self._n_attempts), sections)

    def _ranking_section(self, ranking: Ranking) -> Section:
        return Section(
            "Across the data sets",
            tables=[
                rank_tables.ranks_table(ranking),
                rank_tables.scores_table(self._data_sets, ranking),
                rank_tables.wilcoxon_table(ranking),
            ],
            plots=[
                rank_plots.critical_differences(ranking),
                *rank_plots.rank_by_time(ranking, self._variants),
            ],
        )

    def _data_set_section(self, data_set: DataSet, number: int) -> Section:
        section = Section(data_set.name, tables=[tables.results_table(data_set, f"{number}-results")])
        if not answer.has_every_verdict(self._data_sets):
            section.paragraphs.append(answer.verdict(data_set))
        if data_set.settings["method"].duplicated().any():
            section.tables.append(tables.settings_table(data_set, f"{number}-settings"))
        section.tables += _with_rows(
            tables.matches_table(data_set, f"{number}-matches"),
            tables.pairs_table(data_set, f"{number}-pairs"),
        )
        if (job := self._single_job) is not None:
            job_tables, job_plots, notes = diagnostics.diagnostics(data_set, job)
            section.tables += _with_rows(diagnostics.metrics_table(data_set, job), *job_tables)
            section.plots += job_plots
            section.paragraphs += notes
        section.plots += plots.plots_of(data_set, number, self._variants, self._plots_per_data_set)
        return section

    def _method_notes(self) -> list[str]:
        compared = [data_set for data_set in self._data_sets if len(data_set.methods) > 1]
        notes = [_HOW_METHODS_ARE_COMPARED] if compared else []
        notes.append(_HOW_TIME_IS_COUNTED)
        if any(data_set.jobs["test_rows"].isna().all() for data_set in compared):
            notes.append(
                f"Where results do not count them, test rows are taken as {DEFAULT_TEST_RATIO} of the others."
            )
        if self._plots_per_data_set < plots.N_KINDS:
            notes.append("With so many data sets some plots are left out. A report on fewer has them all.")
        return notes

    def _provenance_section(self) -> Section:
        commands = provenance.commands(self._jobs)
        return Section(
            "How to repeat this",
            paragraphs=[
                "The results come from:" if commands else "These results do not record their command."
            ],
            tables=_with_rows(provenance.data_table(self._data_sets), provenance.versions_table(self._jobs)),
            commands=commands,
        )
