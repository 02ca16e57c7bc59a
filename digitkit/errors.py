"""The one kind of error that reaches the user as a line and not as a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something that the user can put right. The message names the place and the cause."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Blame whatever goes wrong in the block on the file `name`.

    The decoders of zip, NumPy, parquet and picture files raise a dozen kinds of exception on
    damaged input, so all are caught.
    """
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
        raise UserError(f"{name}: {lines[0] if lines else type(error).__name__}") from error
