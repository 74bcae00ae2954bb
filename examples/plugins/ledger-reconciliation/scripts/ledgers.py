"""Reads ledgers as banks and spreadsheets export them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

Row = dict[str, str]

# Digits, in groups or not, and then decimals behind a mark that is not the one between the groups.
AMOUNT = re.compile(
    r"(?P<whole>\d+|\d{1,3}(?P<mark>[.,])(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,](?P<part>\d\d?))?"
)


@dataclass(frozen=True)
class Entry:
    ledger: str
    line: int
    date: str
    reference: str
    description: str
    amount: Decimal


def parse_amount(text: str) -> Decimal:
    """Reads 1,234.50, 1.234,50, -12, 12- and (12), with or without a currency sign."""
    plain = re.sub(r"[\s$€£¥'\u2019]", "", text).replace("\u2212", "-")
    negative = re.fullmatch(r"-(.+)|(.+)-|\((.+)\)", plain)
    digits = "".join(negative.groups("")) if negative else plain.removeprefix("+")
    found = AMOUNT.fullmatch(digits)
    if not found:
        raise ValueError(f"{text!r} is not an amount with at most two decimals")
    if re.fullmatch(r"\d+[.,]\d{3}", digits):
        raise ValueError(f"{text!r} could be thousands or a fraction; write it with two decimals")
    amount = Decimal(f"{re.sub('[.,]', '', found['whole'])}.{found['part'] or 0}")
    return -amount if negative else amount


def named_rows(rows: Sequence[tuple[int, list[str]]], *headers: set[str]) -> list[tuple[int, Row]] | None:
    """The rows that are not blank, below the first that has all the names of one of the headers."""
    for position, (_, cells) in enumerate(rows):
        names = [cell.strip().lower() for cell in cells]
        if any(header <= set(names) for header in headers):
            below = [(line, [cell.strip() for cell in row]) for line, row in rows[position + 1 :]]
            for line, row in below:
                if any(row[len(names) :]):
                    raise ValueError(f"line {line} has more fields than the header")
            return [
                (line, dict(zip(names, row + [""] * len(names), strict=False)))
                for line, row in below
                if any(row)
            ]
    return None


def read_csv(path: Path, *headers: set[str]) -> list[tuple[int, Row]]:
    data = path.read_bytes()
    try:
        text = data.decode(
            "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError:
        text = data.decode("cp1252")
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        rows = named_rows([(reader.line_num, row) for row in reader], *headers)
        if rows is not None:
            return rows
    raise ValueError(
        f"no row names the columns {', or '.join(' and '.join(sorted(names)) for names in headers)}"
    )


def entries_of(path: Path) -> Iterator[Entry]:
    for line, row in read_csv(path, {"amount"}, {"debit", "credit"}):
        try:
            if row.get("date") == "":
                raise ValueError("it has no date; remove totals and notes from the ledger")
            if "amount" in row:
                amount = parse_amount(row["amount"])
            else:
                amount = parse_amount(row["debit"] or "0") - parse_amount(row["credit"] or "0")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from error
        yield Entry(
            path.name, line, row.get("date", ""), row.get("reference", ""), row.get("description", ""), amount
        )


def read_ledgers(paths: Sequence[str]) -> list[Entry]:
    if len(paths) != 2 or Path(paths[0]).name == Path(paths[1]).name:
        raise ValueError(f"two ledgers with different names are needed, not: {', '.join(paths) or 'none'}")
    entries: list[Entry] = []
    for path in paths:
        try:
            found = list(entries_of(Path(path)))
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"{path}: {error}") from error
        if not found:
            raise ValueError(f"{path} has no entries")
        entries += found
    return entries


def evident_pairs(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Entries of different ledgers with the same reference and amount. None is in two pairs."""
    waiting: dict[tuple[str, Decimal], list[Entry]] = {}
    for entry in entries:
        if entry.reference:
            others = waiting.setdefault((entry.reference.casefold(), entry.amount), [])
            if others and others[0].ledger != entry.ledger:
                yield others.pop(0), entry
            else:
                others.append(entry)
