"""Say why the bill and the ledger differ."""
