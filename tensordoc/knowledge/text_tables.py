"""The longest tables are text files, which lie beside this one."""

import os


def table_lines(name: str) -> list[str]:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as table:
        return list(table)
