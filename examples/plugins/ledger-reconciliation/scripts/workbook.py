"""Reads and writes the cell values of an .xlsx file."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

Cell = str | int | Decimal
Sheet = list[tuple[int, list[str]]]

MAX_PART_BYTES = 256 << 20
SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f"{SCHEMAS}/spreadsheetml/2006/main"
LINKS = f"{SCHEMAS}/officeDocument/2006/relationships"
KINDS = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def text_in(element: ElementTree.Element) -> str:
    return "".join(run.text or "" for run in element.iterfind(".//{*}t"))


def row_values(row: ElementTree.Element, strings: list[str]) -> list[str]:
    values: list[str] = []
    for cell in row.iterfind("{*}c"):
        column = 0
        for letter in cell.get("r", "").rstrip("0123456789")[:3]:
            column = column * 26 + ord(letter) - ord("A") + 1
        values += [""] * (column - 1 - len(values))
        value = cell.findtext("{*}v") or text_in(cell)
        if not value and cell.findtext("{*}f") and cell.get("t") != "str":
            raise ValueError(f"the formula in {cell.get('r')} has no stored result; write its value instead")
        values.append(strings[int(value)] if cell.get("t") == "s" else value)
    return values


def read(path: Path) -> dict[str, Sheet]:
    """Each sheet's numbered rows, by its name in lower case."""
    with zipfile.ZipFile(path) as archive:

        def part(name: str) -> ElementTree.Element:
            name = name[1:] if name.startswith("/") else f"xl/{name}"
            if archive.getinfo(name).file_size > MAX_PART_BYTES:
                raise ValueError(f"{name} is larger than {MAX_PART_BYTES} bytes")
            return ElementTree.fromstring(archive.read(name))

        targets = {link.get("Id"): link.get("Target", "") for link in part("_rels/workbook.xml.rels")}
        has_strings = "xl/sharedStrings.xml" in archive.namelist()
        strings = [text_in(item) for item in part("sharedStrings.xml")] if has_strings else []
        return {
            sheet.get("name", "").strip().lower(): [
                (int(row.get("r", number)), row_values(row, strings))
                for number, row in enumerate(
                    part(targets[sheet.get(f"{{{LINKS}}}id")]).iterfind(".//{*}row"), 1
                )
            ]
            for sheet in part("workbook.xml").iterfind(".//{*}sheet")
        }


def cell_xml(place: str, value: Cell) -> str:
    if not isinstance(value, str):
        return f'<c r="{place}"><v>{value}</v></c>'
    # An inline string is never taken for a formula. XML cannot hold control characters.
    text = escape(re.sub(r"[\x00-\x08\x0b-\x1f]", " ", value))
    return f'<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>'


def sheet_xml(rows: Sequence[Sequence[Cell]]) -> str:
    data = ""
    for number, row in enumerate(rows, 1):
        cells = (cell_xml(f"{chr(ord('A') + column)}{number}", value) for column, value in enumerate(row))
        data += f'<row r="{number}">{"".join(cells)}</row>'
    widths = f'<cols><col min="1" max="{len(rows[0])}" width="20" customWidth="1"/></cols>'
    return f'<worksheet xmlns="{MAIN}">{widths}<sheetData>{data}</sheetData></worksheet>'


def links_xml(kind: str, targets: Sequence[str]) -> str:
    links = (
        f'<Relationship Id="r{n}" Type="{LINKS}/{kind}" Target="{to}"/>' for n, to in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(links)}</Relationships>'


def write(path: Path, sheets: Mapping[str, Sequence[Sequence[Cell]]]) -> None:
    """Writes sheets of up to 26 columns."""
    files = [f"worksheets/sheet{n}.xml" for n in range(1, len(sheets) + 1)]
    kinds = "".join(
        f'<Override PartName="/xl/{file}" ContentType="{KINDS}.worksheet+xml"/>' for file in files
    )
    names = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in enumerate(sheets, 1))
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{KINDS}.sheet.main+xml"/>{kinds}</Types>',
        "_rels/.rels": links_xml("officeDocument", ["xl/workbook.xml"]),
        "xl/workbook.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{LINKS}"><sheets>{names}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": links_xml("worksheet", files),
        **{f"xl/{file}": sheet_xml(rows) for file, rows in zip(files, sheets.values(), strict=True)},
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}')
