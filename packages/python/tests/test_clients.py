import asyncio
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from pathlib import Path

import pytest
from conftest import TOKEN, Server, eventually, is_busy
from pydantic import BaseModel, field_validator

import bowline
from bowline import AsyncBowline, AsyncGateway, Bowline, Contract, Gateway, Report
from bowline.types import ItemResult


class Tree(BaseModel):
    name: str
    height: int


class Sapling(Tree):
    @field_validator("height")
    @classmethod
    def is_small(cls, height: int) -> int:
        assert height < 2
        return height


def test_a_task_is_run_shown_and_undone(client: Bowline | Gateway, tmp_path: Path) -> None:
    report = client.run("--List trees " + "é" * 100_000, expect="trees.csv", max_steps=5, timeout=90.5)
    assert (report.answer, report.artifacts[0].status) == ("Listed\u2028them.", "passed")
    assert "+oak,20" in client.diff(report)[0].diff
    client.undo(report)
    assert not (tmp_path / "trees.csv").exists()
    client.redo(report)
    (tmp_path / "trees.csv").write_text("mine")
    with pytest.raises(bowline.UndoIncomplete, match="trees.csv"):
        client.undo(report)


def test_each_failure_has_its_type(client: Bowline | Gateway) -> None:
    with pytest.raises(bowline.DeliverablesFailed, match="trees.csv: ") as failed:
        client.run("List trees", contracts=[Contract(path="trees.csv", options={"minRows": 5})])
    assert pickle.loads(pickle.dumps(failed.value)).report.corrections == 2
    with pytest.raises(bowline.GaveUp, match="no data"):
        client.run("Refuse", expect=["a.csv"])
    with pytest.raises(bowline.LimitReached):
        client.run("List trees", max_steps=1)
    with pytest.raises(bowline.UsageError if isinstance(client, Bowline) else bowline.GatewayError):
        client.run("List trees", expect="../a.csv")


def test_an_answer_has_its_type(client: Bowline | Gateway) -> None:
    assert client.ask("Name a tree", Tree).value == Tree(name="oak", height=20)
    with pytest.raises(bowline.InvalidAnswer, match="height"):
        client.ask("Name a tree", Sapling)
    with pytest.raises(bowline.DeliverablesFailed):
        client.ask("Name a tree", list[int])


def test_a_stream_has_only_its_own_turn_and_raises_at_its_end(client: Bowline | Gateway) -> None:
    client.run("List trees", session="mine")
    kinds = []
    with pytest.raises(bowline.DeliverablesFailed):
        for event in client.stream("Go on", session="mine", expect="a.csv"):
            kinds.append(event.type)
    assert (kinds.count("correction"), kinds.count("turn_finished"), kinds[-1]) == (2, 1, "turn_finished")
    assert "tool_started" not in kinds


def test_closing_a_stream_stops_the_work(client: Bowline | Gateway, tmp_path: Path) -> None:
    with closing(client.stream("Keep busy")) as events:
        next(event for event in events if event.type == "tool_started")
        eventually(lambda: is_busy(tmp_path))
    eventually(lambda: not is_busy(tmp_path))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_child_outlives_its_parent(tmp_path: Path, how: signal.Signals) -> None:
    program = "import bowline; bowline.Bowline().run('Keep busy')"
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stderr=subprocess.DEVNULL) as parent:
        eventually(lambda: is_busy(tmp_path))
        parent.send_signal(how)
        eventually(lambda: not is_busy(tmp_path))


def test_the_async_clients_run_and_can_be_cancelled(server: Server, tmp_path: Path) -> None:
    async def work(client: AsyncBowline | AsyncGateway, folder: Path) -> None:
        folder.mkdir()
        assert (await client.ask("Name a tree", Tree)).value.name == "oak"
        task = asyncio.create_task(client.run("Keep busy"))
        await asyncio.to_thread(eventually, lambda: is_busy(folder))
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        await asyncio.to_thread(eventually, lambda: not is_busy(folder))

    asyncio.run(work(AsyncBowline(tmp_path / "a"), tmp_path / "a"))
    asyncio.run(work(AsyncGateway(f"http://{server.address}", TOKEN, workspace="b"), tmp_path / "b"))


def test_a_function_is_a_tool(local: Bowline) -> None:
    async def price(item: str) -> dict[str, int]:
        """Gives an item's price."""
        return {"euros": {"oak": 12}[item]}

    events = local.stream("Look up", tools=[price])
    found, unknown, mistyped, shell = [event for event in events if event.type == "tool_finished"]
    assert (found.status, found.text) == ("succeeded", '{"euros":12}')
    assert (unknown.status, mistyped.status) == ("failed", "failed")
    assert "KeyError" in unknown.text and "string" in mistyped.text
    assert "PATH=" in shell.text and "APP_TOOLS_TOKEN" not in shell.text


def test_verify_judges_files_and_commands(local: Bowline, tmp_path: Path) -> None:
    with pytest.raises(bowline.DeliverablesFailed):
        local.verify(expect="a.json")
    report = local.verify(["sh", "-c", "echo noise; echo '[1]' > a.json"], expect="a.json", check="true")
    assert [change.path for change in report.changes] == ["a.json"]
    with pytest.raises(bowline.TurnFailed):
        local.verify(["false"])
    with pytest.raises(bowline.UsageError, match="--colour"):
        local.verify(expect="a.json", flags=["--colour"])
    with pytest.raises(bowline.BowlineError, match="could not start"):
        Bowline(tmp_path / "gone").verify(expect="a.json")


def test_a_batch_reports_each_item_and_is_undone(local: Bowline, tmp_path: Path) -> None:
    for name in ["a.txt", "b.txt"]:
        (tmp_path / name).write_text("Words")
    seen: list[ItemResult] = []
    with pytest.raises(bowline.BatchFailed, match="1 of 2") as failed:
        local.batch("Summarise {input}", each="*.txt", expect="out/{stem}.md", on_item=seen.append)
    assert {it.input: it.outcome for it in seen} == {"a.txt": "completed", "b.txt": "artifacts_failed"}
    assert local.batch("Summarise {input}", each="a.txt", expect="out/{stem}.md").totals.skipped == 1
    local.undo(failed.value.result)
    assert not (tmp_path / "out/a.md").exists()


def test_a_gateway_moves_files_and_refuses_commands(gateway: Gateway, server: Server, tmp_path: Path) -> None:
    gateway.upload("trees", "in/a #1?.txt", b"oak")
    assert (tmp_path / "in/a #1?.txt").read_text() == "oak"
    gateway.run("List trees", session="trees", expect="trees.csv")
    assert gateway.download("trees", "trees.csv") == b"name,height\noak,20\n"
    with pytest.raises(bowline.UsageError, match="check"):
        gateway.run("List trees", check="true")
    with pytest.raises(bowline.GatewayError) as refused:
        Gateway(f"http://{server.address}", "wrong").run("List trees")
    assert refused.value.status == 401


def test_a_stream_outlasts_a_restart_of_the_gateway(gateway: Gateway, server: Server, tmp_path: Path) -> None:
    kinds = []
    for event in gateway.stream("Keep busy"):
        kinds.append(event.type)
        if event.type == "tool_started":
            eventually(lambda: is_busy(tmp_path))
            server.kill()
            server.start()
    assert (kinds.count("turn_started"), kinds.count("turn_resumed"), kinds[-1]) == (1, 1, "turn_finished")


def test_the_fixture_fails_a_test(assert_contract: Callable[..., Report], tmp_path: Path) -> None:
    (tmp_path / "a.csv").write_text("name,height\noak,20\n")
    assert assert_contract(tmp_path / "a.csv", minRows=1).outcome == "completed"
    with pytest.raises(pytest.fail.Exception, match="a.csv: "):
        assert_contract(tmp_path / "a.csv", minRows=2)


def test_a_schema_is_found_beside_the_file(assert_contract: Callable[..., Report], tmp_path: Path) -> None:
    (tmp_path / "a.json").write_text("[1]")
    (tmp_path / "s.json").write_text('{"type": "object"}')
    with pytest.raises(pytest.fail.Exception, match="object"):
        assert_contract(tmp_path / "a.json", schema="s.json")


def test_a_server_that_does_not_start_is_a_warning(local: Bowline, caplog: pytest.LogCaptureFixture) -> None:
    local.run("Claim success", flags=['--mcp-server=gone={"command": "false"}'])
    assert "gone is not available" in caplog.text


def test_a_tool_has_the_callers_context_and_ends_with_its_task(tmp_path: Path) -> None:
    tenant = ContextVar("tenant", default="nobody")
    seen = []

    async def price(item: str) -> None:
        try:
            await asyncio.sleep(600)
        finally:
            seen.append(tenant.get())

    async def work() -> None:
        tenant.set("acme")
        with pytest.raises(bowline.LimitReached):
            await AsyncBowline(tmp_path).run("Look up", tools=[price], timeout=5)
        await asyncio.to_thread(eventually, lambda: seen)

    asyncio.run(work())
    assert seen == ["acme"]


def test_leaving_an_async_stream_is_silent(tmp_path: Path) -> None:
    program = """import asyncio, bowline
async def main():
    async for event in bowline.AsyncBowline().stream("Keep busy"):
        break
asyncio.run(main())"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
