"""Who may send events, and who may read spend."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from lanemeter.schemas.errors import ConfigError


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


@dataclass(frozen=True, repr=False)
class Access:
    """With no token, this machine's own programs may do anything. With any, each right needs its own."""

    send_token: str | None = None
    read_token: str | None = None
    tenant_tokens: dict[str, str] = field(default_factory=dict)  # by tenant

    def __post_init__(self) -> None:
        tokens = [token for token in (self.send_token, self.read_token) if token] + [
            *self.tenant_tokens.values()
        ]
        if len(set(tokens)) < len(tokens) or not all(tokens):
            raise ConfigError("each token must differ from the others, and none may be empty")

    @property
    def is_open(self) -> bool:
        return not (self.send_token or self.read_token or self.tenant_tokens)

    def check_sender(self, request: Request) -> None:
        if self.is_open:
            _check_local(request)
        elif not _is(_token_of(request), self.send_token):
            raise HTTPException(
                401, "sending needs the token in LANEMETER_TOKEN", {"WWW-Authenticate": "Bearer"}
            )

    def check_reader(self, request: Request) -> str | None:
        """The one tenant that the reader may see, or None for all."""
        if self.is_open:
            _check_local(request)
            return None
        token = _token_of(request)
        if _is(token, self.read_token):
            return None
        for tenant, tenant_token in self.tenant_tokens.items():
            if _is(token, tenant_token):
                return tenant
        raise HTTPException(
            401, "reading needs a read token", {"WWW-Authenticate": 'Basic realm="lanemeter"'}
        )


def _check_local(request: Request) -> None:
    """A page from the internet can reach loopback through the user's browser, but not under these names."""
    origin = request.headers.get("origin")
    if not is_loopback(request.url.hostname or "") or (
        origin and urlsplit(origin).netloc != request.url.netloc
    ):
        raise HTTPException(403, "without a token, only requests from and to this machine are served")


def _token_of(request: Request) -> bytes:
    """A bearer token, or the password that a browser asked for."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _is(given: bytes, token: str | None) -> bool:
    return bool(token) and compare_digest(given, (token or "").encode())
