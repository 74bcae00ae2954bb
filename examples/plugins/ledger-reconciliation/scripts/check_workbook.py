"""Checks that a reconciliation balances, and agrees with its two ledgers."""

import json
import sys
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from pathlib import Path
from xml.etree import ElementTree

import workbook
from ledgers import Entry, Row, evident_pairs, named_rows, read_ledgers

Issues = Iterator[tuple[str, str]]

# Spreadsheets store binary fractions, so a sum may be off by far less than a cent.
TOLERANCE = Decimal("0.0001")


def table(sheets: dict[str, workbook.Sheet], name: str, columns: str) -> list[tuple[int, Row]]:
    rows = named_rows(sheets.get(name.lower(), []), set(columns.lower().split(", ")))
    if rows is None:
        raise ValueError(f"it needs a sheet {name} with the columns {columns}")
    return rows


def agrees(cell: str, amount: Decimal) -> bool:
    try:
        return abs(Decimal(cell) - amount) < TOLERANCE
    except InvalidOperation:
        return False


def total(entries: Iterable[Entry], ledger: str) -> Decimal:
    return sum((entry.amount for entry in entries if entry.ledger == ledger), Decimal(0))


def place(entry: Entry) -> str:
    return f"{entry.ledger} line {entry.line}"


def entry_issues(
    entries: list[Entry], rows: list[tuple[int, Row]], matches: dict[str, list[Entry]]
) -> Issues:
    """Compares the rows with the ledgers, and sorts the entries by match; the unmatched go under ''."""
    unseen = {(entry.ledger, str(entry.line)): entry for entry in entries}
    for number, row in rows:
        entry = unseen.pop((row["ledger"], row["line"].removesuffix(".0")), None)
        if entry is None:
            yield "extra_entry", f"Entries row {number} is in neither ledger, or repeats an earlier row"
            continue
        matches.setdefault(row["match"], []).append(entry)
        if not agrees(row["amount"], entry.amount):
            yield (
                "wrong_amount",
                f"Entries row {number} has {row['amount']}, but {place(entry)} has {entry.amount}",
            )
        if not row["match"] and not row["note"]:
            yield "unexplained", f"Entries row {number} ({place(entry)}) has neither a Match nor a Note"
    for entry in unseen.values():
        yield "missing_entry", f"{place(entry)} ({entry.amount}) is not in Entries"


def workbook_issues(entries: list[Entry], sheets: dict[str, workbook.Sheet]) -> Issues:
    matches: dict[str, list[Entry]] = {}
    yield from entry_issues(entries, table(sheets, "Entries", "Ledger, Line, Amount, Match, Note"), matches)
    unmatched = matches.pop("", [])
    first, second = dict.fromkeys(entry.ledger for entry in entries)
    for name, group in matches.items():
        left, right = total(group, first), total(group, second)
        if left != right:
            yield "unbalanced", f"match {name} comes to {left} in {first} and {right} in {second}"
    for one, other in evident_pairs(unmatched):
        yield (
            "missed_match",
            f"{place(one)} and {place(other)} have the same reference and amount; match them",
        )

    expected = {}
    for ledger in (first, second):
        whole, rest = total(entries, ledger), total(unmatched, ledger)
        expected[ledger] = (whole, whole - rest, rest)
    difference = tuple(left - right for left, right in zip(*expected.values(), strict=True))
    summary = [row for _, row in table(sheets, "Summary", "Ledger, Total, Matched, Unmatched")]
    for name, amounts in (*expected.items(), ("Difference", difference)):
        stated = [row for row in summary if row["ledger"].casefold() == name.casefold()]
        if not stated and name in expected:
            yield "missing_total", f"Summary has no row for {name}"
        for row in stated:
            for column, amount in zip(("total", "matched", "unmatched"), amounts, strict=True):
                if not agrees(row[column], amount):
                    yield (
                        "wrong_total",
                        f"Summary gives {row[column]!r} as {column} for {name}; it is {amount}",
                    )


def issues(path: Path, inputs: list[str]) -> Issues:
    try:
        entries = read_ledgers(inputs)
    except ValueError as error:
        yield "cannot_run", str(error)
        return
    try:
        yield from workbook_issues(entries, workbook.read(path))
    except (ValueError, LookupError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        yield "bad_workbook", f"{path.name}: {error}"


def main() -> int:
    request = json.load(sys.stdin)
    found = list(issues(Path(request["path"]), request["inputs"]))
    for code, message in found:
        print(json.dumps({"code": code, "message": message}))
    return 2 if found else 0


if __name__ == "__main__":
    sys.exit(main())
