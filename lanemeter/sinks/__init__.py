"""The ledger in ClickHouse: migrations, the writer and queries."""
