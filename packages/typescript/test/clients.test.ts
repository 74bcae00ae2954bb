import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import * as bowline from "bowline";
import { Bowline, Gateway, tool } from "bowline";
import { z } from "zod";

import { eventually, isBusy, newFolder, startServer } from "./support.js";

const Tree = z.object({ name: z.string(), height: z.int() });

function testBoth(name: string, body: (client: Bowline | Gateway, folder: string) => Promise<void>) {
  test(`${name}, locally`, () => {
    const workspace = newFolder();
    return body(new Bowline(workspace), workspace);
  });
  test(`${name}, on a gateway`, async (t) => {
    const root = newFolder();
    await body(new Gateway(await startServer(t, root)), root);
  });
}

testBoth("a task is run, shown and undone", async (client, folder) => {
  const report = await client.run(`--List trees ${"é".repeat(100_000)}`, { expect: "trees.csv", timeout: 90.5 });
  assert.deepEqual([report.answer, report.artifacts[0].status], ["Listed\u2028them.", "passed"]);
  assert.match((await client.diff(report))[0].diff, /\+oak,20/);
  await client.undo(report);
  assert(!existsSync(join(folder, "trees.csv")));
  await client.redo(report);
  writeFileSync(join(folder, "trees.csv"), "mine");
  await assert.rejects(client.undo(report), bowline.UndoIncomplete);
});

testBoth("each failure has its type", async (client) => {
  const contracts = [{ path: "trees.csv", options: { minRows: 5 } }];
  await assert.rejects(client.run("List trees", { contracts }), { name: "DeliverablesFailed", message: /trees.csv: / });
  await assert.rejects(client.run("Refuse", { expect: ["a.csv"] }), bowline.GaveUp);
  await assert.rejects(client.run("List trees", { maxSteps: 1 }), bowline.LimitReached);
  const Refusal = client instanceof Bowline ? bowline.UsageError : bowline.GatewayError;
  await assert.rejects(client.run("List trees", { expect: "../a.csv" }), Refusal);
});

testBoth("an answer has its type", async (client) => {
  const height: number = (await client.ask("Name a tree", Tree)).value.height;
  assert.equal(height, 20);
  await assert.rejects(
    client.ask(
      "Name a tree",
      Tree.refine((tree) => tree.height < 2),
    ),
    bowline.InvalidAnswer,
  );
  await assert.rejects(client.ask("Name a tree", z.array(z.int())), bowline.DeliverablesFailed);
});

testBoth("a stream has only its own turn, and throws at its end", async (client) => {
  await client.run("List trees", { session: "mine" });
  const kinds: string[] = [];
  await assert.rejects(async () => {
    for await (const { type } of client.stream("Go on", { session: "mine", expect: "a.csv" })) kinds.push(type);
  }, bowline.DeliverablesFailed);
  const milestones = kinds.filter((kind) => ["tool_started", "correction", "turn_finished"].includes(kind));
  assert.deepEqual(milestones, ["correction", "correction", "turn_finished"]);
});

testBoth("leaving a stream stops the work", async (client, folder) => {
  for await (const event of client.stream("Keep busy")) {
    if (event.type !== "tool_started") continue;
    await eventually(() => isBusy(folder));
    break;
  }
  await eventually(() => !isBusy(folder));
});

testBoth("a signal stops the work", async (client, folder) => {
  const abort = new AbortController();
  const running = client.run("Keep busy", { signal: abort.signal });
  await eventually(() => isBusy(folder));
  abort.abort();
  await assert.rejects(running, { name: "AbortError" });
  await eventually(() => !isBusy(folder));
});

test("no child outlives its parent", async () => {
  const cwd = newFolder();
  const program = "import('bowline').then(({ Bowline }) => new Bowline().run('Keep busy'))";
  const parent = spawn(process.execPath, ["--eval", program], { cwd });
  await eventually(() => isBusy(cwd));
  parent.kill("SIGKILL");
  await eventually(() => !isBusy(cwd));
});

test("a function is a tool", async () => {
  const price = tool({
    name: "price",
    description: "Gives an item's price.",
    input: z.object({ item: z.string() }),
    run: async ({ item }) => (item === "oak" ? { euros: 12 } : Promise.reject(new Error("no such item"))),
  });
  const results = [];
  for await (const event of new Bowline({ workspace: newFolder() }).stream("Look up", { tools: [price] }))
    if (event.type === "tool_finished") results.push(`${event.status} ${event.text}`);
  assert.equal(results[0], 'succeeded {"euros":12}');
  assert.match(results[1], /^failed .*no such item/);
  assert.match(results[2], /^failed .*string/s);
  assert(results[3].includes("PATH=") && !results[3].includes("APP_TOOLS_TOKEN"));
});

test("verify judges files and commands", async () => {
  const local = new Bowline({ workspace: newFolder() });
  await assert.rejects(local.verify({ expect: "a.json" }), bowline.DeliverablesFailed);
  const report = await local.verify({ command: ["sh", "-c", "echo noise; echo '[1]' > a.json"], expect: "a.json" });
  assert.equal(report.changes[0].path, "a.json");
  await assert.rejects(local.verify({ command: ["false"] }), bowline.TurnFailed);
  await assert.rejects(local.verify({ flags: ["--colour"] }), { name: "UsageError", message: /--colour/ });
  await assert.rejects(new Bowline({ workspace: "gone" }).verify({ expect: "a.json" }), /could not start/);
});

test("a batch reports each item, and is undone", async () => {
  const workspace = newFolder();
  for (const name of ["a.txt", "b.txt"]) writeFileSync(join(workspace, name), "Words");
  const [local, seen] = [new Bowline({ workspace }), new Map()];
  const options = { each: "*.txt", expect: "out/{stem}.md" };
  const failed = await local
    .batch("Summarise {input}", { ...options, onItem: ({ input, outcome }) => seen.set(input, outcome) })
    .catch((error) => error);
  assert(failed instanceof bowline.BatchFailed);
  assert.deepEqual(Object.fromEntries(seen), { "a.txt": "completed", "b.txt": "artifacts_failed" });
  assert.equal((await local.batch("Summarise {input}", { ...options, each: "a.txt" })).totals.skipped, 1);
  await local.undo(failed.result);
  assert(!existsSync(join(workspace, "out/a.md")));
});

test("a gateway moves files, and refuses commands", async (t) => {
  const root = newFolder();
  const server = await startServer(t, root);
  const gateway = new Gateway(server);
  await gateway.upload("trees", "in/a #1?.txt", "oak");
  assert.equal(readFileSync(join(root, "in/a #1?.txt"), "utf8"), "oak");
  await gateway.run("List trees", { session: "trees", expect: "trees.csv" });
  assert.equal(String(await gateway.download("trees", "trees.csv")), "name,height\noak,20\n");
  // @ts-expect-error A gateway takes no check.
  await assert.rejects(gateway.run("List trees", { check: "true" }), bowline.UsageError);
  await assert.rejects(new Gateway({ ...server, token: "wrong" }).run("List trees"), { status: 401 });
});

test("a stream outlasts a restart of the gateway", async (t) => {
  const root = newFolder();
  const server = await startServer(t, root);
  const kinds = [];
  for await (const { type } of new Gateway(server).stream("Keep busy")) {
    if (type.startsWith("turn_")) kinds.push(type);
    if (type === "tool_started") await eventually(() => isBusy(root)).then(server.restart);
  }
  assert.deepEqual(kinds, ["turn_started", "turn_resumed", "turn_finished"]);
});
