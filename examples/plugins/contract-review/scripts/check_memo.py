"""Checks that everything a memo quotes occurs in one of the source documents."""

import codecs
import json
import re
import sys
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

MIN_WORDS = 5
MAX_OMITTED_CHARACTERS = 300
MAX_PART_BYTES = 64 << 20

DOCX_PARTS = re.compile(r"word/(document|footnotes|endnotes|header\d*|footer\d*)\.xml")
DOCX_MARKS = {"p": " ", "tab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
OMISSION = re.compile(r"\[\s*\.\.\.\s*\]|\.\.\.|\. \. \.")
QUOTE_MARKER = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(?:>\s*)+")
INLINE_QUOTE = re.compile(r'["“„«]([^"“”„«»]+)["”“»]')
# A number or a word is one token, so that "4 days" is not found in "14 days".
TOKEN = re.compile(r"\d+(?:[.,]\d+)*|\w+|\S")
# Quotation marks, Markdown's emphasis and invisible characters carry no wording.
IGNORED = "\"'`*_\\\u00ab\u00bb\u2018\u2019\u201a\u201c\u201d\u201e\u00ad\u200b\ufeff"
DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
PLAIN = str.maketrans(DASHES, "-" * len(DASHES), IGNORED)


@dataclass
class Passage:
    line: int
    text: str
    is_block: bool


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252")


def docx_text(element: ElementTree.Element) -> str:
    """The text as it reads once tracked changes are accepted."""
    tag = element.tag.rpartition("}")[2]
    if tag in ("del", "moveFrom"):
        return ""
    own = (element.text or "") if tag == "t" else DOCX_MARKS.get(tag, "")
    return own + "".join(map(docx_text, element))


def source_text(path: Path) -> str:
    if path.suffix.lower() in (".txt", ".md"):
        return decode(path.read_bytes())
    if path.suffix.lower() != ".docx":
        raise ValueError("only .docx, .txt and .md can be read; convert it first")
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if DOCX_PARTS.fullmatch(part.filename)]
        if any(part.file_size > MAX_PART_BYTES for part in parts):
            raise ValueError(f"its text is larger than {MAX_PART_BYTES} bytes")
        return " ".join(docx_text(ElementTree.fromstring(archive.read(part))) for part in parts)


def tokens(text: str) -> str:
    """The words and punctuation, each between single spaces."""
    plain = unicodedata.normalize("NFKC", text).translate(PLAIN).casefold()
    return f" {' '.join(TOKEN.findall(plain))} "


def word_count(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in text.split())


def occurs(quotation: str, source: str) -> bool:
    """Whether the pieces between omissions follow each other closely in the source."""
    pieces = OMISSION.split(unicodedata.normalize("NFKC", quotation))
    # A quotation may end its sentence earlier than the source does.
    wanted = [tokens(piece).strip(" .,;:") for piece in pieces]
    ends: list[int] | None = None
    for piece in filter(None, wanted):
        ends = [
            found.end()
            for found in re.finditer(f" {re.escape(piece)}(?= )", source)
            if ends is None or any(0 <= found.start() - end <= MAX_OMITTED_CHARACTERS for end in ends)
        ]
    return bool(ends)


def passages(memo: str) -> list[Passage]:
    """The memo's headings, paragraphs and block quotations, without its fenced code."""
    found: list[Passage] = []
    fence, is_open = "", False
    for number, line in enumerate(memo.splitlines(), 1):
        start = line.lstrip()
        if fence or start.startswith(("```", "~~~")):
            fence, is_open = ("" if start.startswith(fence) else fence) if fence else start[:3], False
            continue
        marker = QUOTE_MARKER.match(line)
        text = line[marker.end() :] if marker else start
        is_heading = start.startswith("#")
        if text and is_open and not is_heading and (found[-1].is_block or not marker):
            found[-1].text += f" {text}"
        elif text:
            found.append(Passage(number, text, marker is not None))
        is_open = bool(text) and not is_heading
    return found


def memo_issues(memo: str, sources: list[str]) -> Iterator[tuple[str, str]]:
    unsupported: list[Passage] = []
    in_finding, has_quotation = False, False
    for passage in passages(memo):
        if passage.is_block:
            quotations = [passage.text]
            if word_count(passage.text) >= MIN_WORDS:
                has_quotation = True
                if in_finding:
                    in_finding = False
                    unsupported.pop()
        else:
            quotations = [
                text for text in INLINE_QUOTE.findall(passage.text) if word_count(text) >= MIN_WORDS
            ]
            if re.match(r"#{1,3} ", passage.text):
                in_finding = passage.text.startswith("### ")
                unsupported += [passage] if in_finding else []
        for text in quotations:
            if not any(occurs(text, source) for source in sources):
                yield "not_in_source", f"line {passage.line}: the source does not say: {text[:300]}"
    need = f"a block quotation (> ...) of {MIN_WORDS} words or more"
    for finding in unsupported:
        yield "unsupported_finding", f"line {finding.line}: this finding needs {need}"
    if not has_quotation:
        yield "no_quotation", f"the memo quotes no clause; it needs {need}"


def issues(memo: Path, inputs: list[str]) -> Iterator[tuple[str, str]]:
    sources = []
    for name in inputs:
        try:
            sources.append(tokens(source_text(Path(name))))
        except (OSError, ValueError, zipfile.BadZipFile, ElementTree.ParseError) as error:
            yield "cannot_run", f"{name}: {error}"
    if not inputs:
        yield "cannot_run", "no source document was given in the option `inputs`"
    elif len(sources) == len(inputs):
        yield from memo_issues(decode(memo.read_bytes()), sources)


def main() -> int:
    request = json.load(sys.stdin)
    # Word and file managers leave files of their own beside a document.
    inputs = [name for name in request["inputs"] if not Path(name).name.startswith((".", "~$"))]
    faults = list(issues(Path(request["path"]), inputs))
    for code, text in faults:
        print(json.dumps({"code": code, "message": text}))
    return 2 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
