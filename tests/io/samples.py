"""A small table, and what reading it must give."""

EXPECTED = [("007", 0.25, 1), ("007", 1.5, 1), ("NA", -2, 1), ("SEPT2", 300, 1), ("Café", 4, 1)]
ROWS = [["arm", "value"], ["007", 1.5], ["NA", -2], ["SEPT2", 300.0], ["007", 0.25], ["Café", 4]]


def entries(table):
    names = [table.names[arm] for arm in table.arms]
    return list(zip(names, table.values, table.counts, strict=True))
