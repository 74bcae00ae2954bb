#!/usr/bin/env python3
"""Checks the licence of every crate that goes into the binary. With --notices, prints their texts."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# None of these asks for more than that its notice is passed on.
ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
}
NOTICE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def is_allowed(expression: str) -> bool:
    """Judges an SPDX expression.

    >>> [is_allowed(it) for it in ["MIT/GPL-3.0", "(MIT OR GPL-3.0) AND ISC", "MIT AND GPL-3.0", ""]]
    [True, True, False, False]
    """
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(
            group[0], "MIT" if is_allowed(group[1]) else "refused"
        )
    choices = re.split(r" OR |/", expression)
    return any(
        all(part.strip() in ALLOWED for part in choice.split(" AND "))
        for choice in choices
    )


def cargo(*arguments: str) -> str:
    root = Path(__file__).parent.parent
    return subprocess.check_output(
        ["cargo", *arguments, "--locked"], cwd=root, text=True
    )


def shipped() -> list[dict[str, Any]]:
    """The crates of others that a build for this machine uses."""
    tree = cargo(
        "tree", "--package=bowline", "--edges=normal", "--prefix=none", "--format={p}"
    )
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [
        it
        for it in packages
        if it["source"] and (it["name"], f"v{it['version']}") in used
    ]


def main() -> int:
    packages = shipped()
    refused = [it for it in packages if not is_allowed(it["license"] or "")]
    for package in refused:
        print(
            f"{package['name']}: {package['license']} is not an allowed licence",
            file=sys.stderr,
        )
    if sys.argv[1:] == ["--notices"]:
        for package in packages:
            print(f"\n=== {package['name']} {package['version']}: {package['license']}")
            print(*package["authors"], package["repository"] or "", sep="\n")
            for file in sorted(Path(package["manifest_path"]).parent.iterdir()):
                if file.is_file() and NOTICE.match(file.name):
                    print(file.read_text(errors="replace"))
    else:
        print(
            f"{len(packages) - len(refused)} of {len(packages)} crates have an allowed licence"
        )
    return 1 if refused or not packages else 0


if __name__ == "__main__":
    sys.exit(main())
