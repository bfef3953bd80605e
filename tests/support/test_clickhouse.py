"""Fault tests prove nothing unless the front behaves as it says."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import clickhouse_connect
import cramjam
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from tests.support.clickhouse import ClickHouseFront

TABLE = "CREATE TABLE t (n Int64, s String) ENGINE = MergeTree ORDER BY n"


def connect(url, **options):
    return clickhouse_connect.get_client(dsn=url, autogenerate_session_id=False, **options)


def insert(client, block=b'[1, "a"]\n', **options):
    client.raw_insert("t", ["n", "s"], block, fmt="JSONCompactEachRow", **options)


def error_code(action):
    with pytest.raises(DatabaseError) as caught:
        action()
    return caught.value.code


@pytest.fixture
def client(clickhouse_url, database):
    connect(clickhouse_url).command(f"CREATE DATABASE {database}")
    client = connect(clickhouse_url, database=database)
    client.command(TABLE)
    return client


def test_inserts_in_each_encoding(client):
    row = '[1, "é FORMAT x;"]\n'.encode()
    insert(client, row)
    insert(client, iter([row[:4], row[4:]]))
    insert(client, gzip.compress(row), compression="gzip")
    insert(client, bytes(cramjam.zstd.compress(row)), compression="zstd")
    client.insert("t", [(1, "é FORMAT x;")])
    client.raw_insert(
        insert_block=b"INSERT INTO t SELECT 1, s FROM input('n Int8, s String') FORMAT JSONCompactEachRow\n"
        + row
    )
    client.command("INSERT INTO t SELECT * FROM t LIMIT {n:UInt8}", {"n": 1})
    assert client.query("SELECT s, sum(n) FROM t GROUP BY s").result_rows == [("é FORMAT x;", 7)]


@pytest.mark.parametrize("text", ["", "a'b\\c\td\né", "long\n" * 10_000], ids=["empty", "escapes", "long"])
def test_parameters_arrive_unchanged(client, text):
    rows = client.query("SELECT {s:String}, {a:Array(String)}", {"s": text, "a": [text]}).result_rows
    assert rows == [(text, [text])]


def test_concurrent_requests_keep_their_own_settings(client):
    def ask(n):
        insert(client)
        return int(client.raw_query("SELECT getSetting('max_block_size')", settings={"max_block_size": n}))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(1, 33))) == list(range(1, 33))
    with client.raw_stream("SELECT count() AS n FROM t", fmt="JSONEachRow") as stream:
        assert stream.read() == b'{"n":32}\n'


def test_errors_carry_their_code(client):
    assert error_code(lambda: client.command("SELECT * FROM absent")) == 60
    assert error_code(lambda: client.command("SELECT 1; SELECT 2")) == 62
    assert error_code(lambda: client.command("DROP TABLE t", settings={"readonly": 1})) == 164


def test_password_faults_and_restart():
    with ClickHouseFront(password="p@ss/word") as front:
        assert error_code(lambda: connect(f"http://default:wrong@127.0.0.1:{front.port}")) == 516
        client = connect(front.url)
        front.refuse_ddl()
        assert error_code(lambda: client.command(f"-- a comment\n{TABLE}")) == 497
        front.clear_faults()
        client.command(TABLE)

        front.fail_inserts(252, count=1)
        assert error_code(lambda: insert(client)) == 252
        front.drop_insert_replies(1)
        insert(client)  # the client sends again by itself, once
        assert front.counts() == {"failed": 1, "dropped": 1, "stored": 2}

        for end in (front.kill, front.stop):
            end()
            front.start()
            assert client.command("SELECT count() FROM t") == 2
