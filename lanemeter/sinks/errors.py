from lanemeter.schemas.errors import LanemeterError


class LedgerError(LanemeterError):
    """ClickHouse failed or refused. Unless it is permanent, the same request may succeed later."""

    def __init__(self, message: str, permanent: bool = True) -> None:
        super().__init__(message)
        self.permanent = permanent
