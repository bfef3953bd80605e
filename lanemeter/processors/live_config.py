"""Follow the configuration file while a service runs."""

import logging
import time
from pathlib import Path

from lanemeter.processors.meter import Meter
from lanemeter.schemas.config import load_config
from lanemeter.schemas.errors import ConfigError

log = logging.getLogger(__name__)

_CHECK_EVERY = 1  # seconds


class LiveMeter:
    """Call it for the meter of the last good configuration."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._loaded = self._seen = self._content()
        self._meter = Meter(load_config(path))
        self._next_check = time.monotonic() + _CHECK_EVERY
        self.error: str | None = None  # why the file as it is now was refused

    def __call__(self) -> Meter:
        if self._path is not None and time.monotonic() >= self._next_check:
            self.check()
        return self._meter

    def check(self) -> None:
        self._next_check = time.monotonic() + _CHECK_EVERY
        before, self._seen = self._seen, self._content()
        if self._seen == self._loaded:
            return
        if self._seen != before:
            # Half of a file that is being saved may be valid, with half the prices. See whether it settles.
            time.sleep(0.05)
            if self._content() != self._seen:
                return
        self._loaded = self._seen
        try:
            if self._seen is not None and not self._seen.strip():
                raise ConfigError(f"{self._path} is empty")
            self._meter, self.error = Meter(load_config(self._path)), None
            log.info("loaded the changed configuration in %s", self._path)
        except ConfigError as error:
            self.error = str(error)
            log.error("keeping the last good configuration: %s", error)

    def _content(self) -> bytes | None:
        try:
            return self._path.read_bytes() if self._path else None
        except OSError:
            return None
