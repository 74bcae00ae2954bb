// Offers functions to the model, as an MCP server on loopback that lasts for one call.

import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

import { describe, jsonSchemaOf, type Schema } from "./client.js";
import { UsageError } from "./errors.js";

const MAX_REQUEST_BYTES = 16 << 20;
// Its name marks it as a secret, so the model's commands do not get it.
const TOKEN_VARIABLE = "APP_TOOLS_TOKEN";

export interface Tool {
  definition: { name: string; description: string; inputSchema: object };
  call(input: unknown, signal: AbortSignal): Promise<unknown>;
}

interface Request {
  id?: string | number;
  method: string;
  params: { name: string; arguments?: unknown };
}

/**
 * Makes a function a tool. What it returns goes to the model as text or JSON, and so does what it throws.
 * `signal` is aborted when the task ends.
 */
export function tool<T>(spec: {
  name: string;
  description: string;
  input: Schema<T>;
  run(input: T, context: { signal: AbortSignal }): unknown;
}): Tool {
  // A schema with an id, or a union, has no type at its top.
  const inputSchema = { type: "object", ...jsonSchemaOf(spec.input) };
  if (inputSchema.type !== "object") throw new UsageError(`the input of the tool ${spec.name} must be an object`);
  return {
    definition: { name: spec.name, description: spec.description, inputSchema },
    async call(input, signal) {
      const checked = await spec.input["~standard"].validate(input);
      if (checked.issues) throw new TypeError(describe(checked.issues));
      return spec.run(checked.value, { signal });
    },
  };
}

/** Returns the flags and the environment that connect Bowline to the server. */
export async function serveTools(tools: readonly Tool[]) {
  if (new Set(tools.map(({ definition }) => definition.name)).size < tools.length)
    throw new UsageError("each tool must have a name of its own");
  const token = randomBytes(24).toString("hex");
  const ended = new AbortController();
  const server = createServer(async (request, response) => {
    const [status, body] = await handle(request, token, (message) => answer(message, tools, ended.signal)).catch(
      (error) => [400, { error: String(error) }] as const,
    );
    response.writeHead(status, { "Content-Type": "application/json" }).end(body && JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  const entry = { url, headers: { Authorization: `Bearer \${${TOKEN_VARIABLE}}` } };
  return {
    flags: [`--mcp-server=app=${JSON.stringify(entry)}`, "--allow-mcp=mcp__app"],
    env: { [TOKEN_VARIABLE]: token },
    close() {
      ended.abort();
      server.close().closeAllConnections();
    },
  };
}

async function handle(
  request: IncomingMessage,
  token: string,
  reply: (message: Request) => Promise<object>,
): Promise<[number, object?]> {
  const [given, wanted] = [Buffer.from(request.headers.authorization ?? ""), Buffer.from(`Bearer ${token}`)];
  if (given.length !== wanted.length || !timingSafeEqual(given, wanted)) return [401];
  if (request.method !== "POST") return [405];
  if (!(Number(request.headers["content-length"]) <= MAX_REQUEST_BYTES)) return [413];
  const message = (await json(request)) as Request;
  return message.id === undefined ? [202] : [200, { jsonrpc: "2.0", id: message.id, ...(await reply(message)) }];
}

async function answer({ method, params }: Request, tools: readonly Tool[], signal: AbortSignal): Promise<object> {
  if (method === "initialize") {
    const serverInfo = { name: "app", version: "1" };
    return { result: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo } };
  }
  if (method === "tools/list") return { result: { tools: tools.map(({ definition }) => definition) } };
  const called = method === "tools/call" && tools.find(({ definition }) => definition.name === params.name);
  if (!called) return { error: { code: -32601, message: "Method not found" } };
  try {
    const value = await called.call(params.arguments ?? {}, signal);
    return {
      result: { content: [{ type: "text", text: typeof value === "string" ? value : JSON.stringify(value ?? null) }] },
    };
  } catch (error) {
    return { result: { content: [{ type: "text", text: String(error) }], isError: true } };
  }
}
