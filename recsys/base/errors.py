"""Failures that a user can mend. The command line shows them without a traceback."""


class RecsysError(Exception):
    """A gate or a step failed. The message gives the cause and the mend."""

    exit_status = 1


class InputError(RecsysError):
    """Bad usage, config or input. The message names the file, column or setting."""

    exit_status = 2


class DamagedError(RecsysError):
    """A stored file is not what its manifest says."""
