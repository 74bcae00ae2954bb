"""Drafts a reconciliation, and builds its workbook.

reconcile.py draft FIRST.csv SECOND.csv > entries.csv
reconcile.py build entries.csv reconciliation.xlsx
"""

import csv
import sys
from dataclasses import astuple
from decimal import Decimal
from pathlib import Path

import workbook
from ledgers import evident_pairs, parse_amount, read_csv, read_ledgers

COLUMNS = ["Ledger", "Line", "Date", "Reference", "Description", "Amount", "Match", "Note"]


def draft(paths: list[str]) -> None:
    entries = read_ledgers(paths)
    matches = {entry: f"M{number}" for number, pair in enumerate(evident_pairs(entries), 1) for entry in pair}
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([*astuple(entry), matches.get(entry, ""), ""] for entry in entries)


def build(source: Path, target: Path) -> None:
    entries: list[list[workbook.Cell]] = [[*COLUMNS]]
    sums: dict[str, list[Decimal]] = {}
    for _, row in read_csv(source, {name.lower() for name in COLUMNS}):
        amount = parse_amount(row["amount"])
        cells: dict[str, workbook.Cell] = {**row, "line": int(row["line"]), "amount": amount}
        entries.append([cells[name.lower()] for name in COLUMNS])
        totals = sums.setdefault(row["ledger"], [Decimal(0)] * 3)
        totals[0] += amount
        totals[1 if row["match"] else 2] += amount
    if len(sums) != 2:
        raise ValueError(f"{source} must hold the entries of two ledgers")
    summary: list[list[workbook.Cell]] = [["Ledger", "Total", "Matched", "Unmatched"]]
    summary += [[name, *totals] for name, totals in sums.items()]
    summary.append(["Difference", *(first - second for first, second in zip(*sums.values(), strict=True))])
    workbook.write(target, {"Summary": summary, "Entries": entries})


def main() -> str | None:
    try:
        match sys.argv[1:]:
            case ["draft", *paths]:
                draft(paths)
            case ["build", source, target]:
                build(Path(source), Path(target))
            case _:
                return __doc__
    except (OSError, ValueError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main())
