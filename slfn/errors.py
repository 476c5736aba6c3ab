"""The errors and the warning that slfn addresses to its user."""


class SlfnError(ValueError):
    """A problem that the user can fix. The message is one line that names the cause and the fix.

    A label, a cell or a value of the user's data stands in quotes, here and in a warning, because whatever is
    quoted is masked before a message is stored. `quoted` writes it so.
    """


class CellError(SlfnError):
    """An error about one cell of the user's data. `without_cell` is the message that may be stored."""

    def __init__(self, place: str, cell: str, problem: str) -> None:
        super().__init__(place, cell[:40], problem)

    def __str__(self) -> str:
        place, cell, problem = self.args
        return f"{place}: {cell!r} {problem}"

    @property
    def without_cell(self) -> str:
        place, _, problem = self.args
        return f"{place}: the cell {problem}"


class SlfnWarning(UserWarning):
    """A warning about something that slfn corrected or assumed, and that the user should know."""


def quoted(value: object) -> str:
    """Put a label or a value of the user's data in quotes, for a message."""
    return repr(f"{value:g}" if isinstance(value, float) else str(value))
