"""Lines and tables in the terminal. Users' text is never read as markup."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from data_checks.results import printable

console = Console(markup=False, highlight=False, emoji=False)


def say(*lines: str) -> None:
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def show_table(rows: list[dict[str, Any]], title: str | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", collapse_padding=True)
    for name in rows[0]:
        table.add_column(name, overflow="fold", no_wrap=name == "release")
    for row in rows:
        table.add_row(
            *(f"{v:.4f}" if isinstance(v, float) else printable(str(v)) for v in row.values())
        )
    console.print(table)
