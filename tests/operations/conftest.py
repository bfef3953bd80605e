from tests.worker.conftest import pipeline  # noqa: F401
