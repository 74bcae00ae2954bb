// The tests run against the installed package, under the scripted model, whose replies are in replies.json.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const TOKEN = "a-token-for-tests-0123456789abcdef";

export const newFolder = () => fs.mkdtempSync(resolve("folder-"));

export async function eventually(condition: () => boolean): Promise<void> {
  for (const deadline = Date.now() + 60_000; !condition(); await sleep(20)) assert(Date.now() < deadline);
}

/** Whether the command of "Keep busy" still runs. It holds a pipe open. */
export function isBusy(folder: string): boolean {
  try {
    fs.closeSync(fs.openSync(join(folder, "alive"), fs.constants.O_WRONLY | fs.constants.O_NONBLOCK));
    return true;
  } catch {
    return false;
  }
}

export async function startServer(t: TestContext, root: string) {
  const free = createServer().listen(0, "127.0.0.1");
  await once(free, "listening");
  const address = `127.0.0.1:${(free.address() as AddressInfo).port}`;
  await once(free.close(), "close");
  const args = ["serve", `--root=${root}`, `--store=${newFolder()}`, `--listen=${address}`];
  const start = async () => {
    const child = spawn("node_modules/.bin/bowline", args, { env: { ...process.env, BOWLINE_TOKEN: TOKEN } });
    t.after(() => child.kill("SIGKILL"));
    let log = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
    await eventually(() => log.includes(address));
    return child;
  };
  const first = await start();
  const restart = async () => {
    first.kill("SIGKILL");
    await once(first, "exit");
    await start();
  };
  return { url: `http://${address}`, token: TOKEN, restart };
}
