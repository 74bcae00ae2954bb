export type { Answer, Options, Schema, SharedOptions } from "./client.js";
export * from "./errors.js";
export { Gateway, type GatewaySettings } from "./gateway.js";
export { Bowline, type BatchOptions, type BatchResult, type Settings } from "./local.js";
export { tool, type Tool } from "./tools.js";
export type * from "./types.js";
