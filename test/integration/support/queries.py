"""Reading the per-query statistics.

    assert counted(pooler, "calls", "rows") == {"select $1": (2, 2)}
"""


def queries(pooler):
    """The rows of SHOW QUERIES by their text, which must tell them apart."""
    rows = pooler.console("SHOW QUERIES")
    by_text = {row["query"]: row for row in rows}
    assert len(by_text) == len(rows), rows
    return by_text


def counted(pooler, *columns):
    """For each text, the value of one column or the tuple of several."""
    return {text: tuple(row[column] for column in columns) if len(columns) > 1 else row[columns[0]]
            for text, row in queries(pooler).items()}


def total(pooler, column):
    return sum(row[column] for row in pooler.console("SHOW QUERIES"))


def activity(pooler, application_name, **given):
    """One client's row of SHOW ACTIVITY."""
    row, = (row for row in pooler.console("SHOW ACTIVITY", **given) if row["application_name"] == application_name)
    return row
