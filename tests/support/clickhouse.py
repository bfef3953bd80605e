"""ClickHouse's HTTP interface on chDB, in a process of its own, with faults that a test can switch on."""

import http.client
import json
import sys
from contextlib import closing
from urllib.parse import quote

from tests.support.process import Server
from tests.support.waiting import free_port


class ClickHouseFront(Server):
    """`stop` or `kill`, then `start`, keeps the data and the port, and clears the faults."""

    READY = "serving ClickHouse"

    def __init__(self, password=None):
        super().__init__()
        self.port = free_port()
        self.password = password
        login = f"default:{quote(password, safe='')}@" if password else ""
        self.url = f"http://{login}127.0.0.1:{self.port}"

    def command(self):
        arguments = [self.folder / "data", self.port, self.password or ""]
        return [sys.executable, "-m", "tests.support.clickhouse_server", *map(str, arguments)]

    def drop_insert_replies(self, count=1):
        """Store the next inserts, and close their connections without a reply."""
        self._switch(replies_to_drop=count)

    def fail_inserts(self, code, count=None):
        """Refuse the next `count` inserts, or all of them, with this ClickHouse error code."""
        self._switch(insert_error=code, inserts_to_fail=float("inf") if count is None else count)

    def refuse_ddl(self, refuse=True):
        """Answer CREATE, ALTER, DROP and the like with ACCESS_DENIED."""
        self._switch(refuse_ddl=refuse)

    def clear_faults(self):
        self._switch(replies_to_drop=0, inserts_to_fail=0, refuse_ddl=False)

    def counts(self):
        """Inserts since the start: `stored`, `failed` on purpose, and stored with the reply `dropped`."""
        return self._switch()

    def _switch(self, **faults):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("PUT", "/faults", json.dumps(faults))
            return json.load(connection.getresponse())
