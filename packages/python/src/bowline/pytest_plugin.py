"""The `assert_contract` fixture, which pytest finds once this package is installed."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from . import Bowline, Contract, DeliverablesFailed, Report


@pytest.fixture
def assert_contract(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Report]:
    """Fails the test unless a file passes its contract: `assert_contract("sales.xlsx", minRows=12)`.

    The keywords are the validators' options. Paths in them start at the file's folder.
    """
    # A home of its own keeps the person's configuration out of the test.
    env = {"BOWLINE_HOME": str(tmp_path_factory.mktemp("bowline"))}

    def judge(path: str | os.PathLike[str], **options: Any) -> Report:
        __tracebackhide__ = True
        file = Path(path).absolute()
        contract = Contract(path=file.name, options={"literal": True, **options})
        try:
            return Bowline(file.parent, env=env).verify(contracts=[contract])
        except DeliverablesFailed as error:
            findings = str(error)
        pytest.fail(findings)

    return judge
