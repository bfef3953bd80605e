"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lanemeter.schemas.errors import LanemeterError


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """An export that was cut short would read as less spend, so it takes its name only when it is done."""
    if path.exists() and not path.is_file():
        raise LanemeterError(f"cannot write {path}: it is not a file")
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise LanemeterError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
