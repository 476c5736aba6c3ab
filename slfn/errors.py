"""The error and the warning that slfn addresses to its user."""


class SlfnError(ValueError):
    """Something that the user can fix. The message is one line that names the cause and the fix."""


class SlfnWarning(UserWarning):
    """Something that slfn cured or assumed, and that the user should know."""
