// The API's JSON, as far as the console reads it. docs/openapi.json and docs/reference/cli.md describe the fields.

/** A session with its standing. */
interface Session {
  id: string;
  name: string | null;
  title: string | null;
  workspace: string;
  model: string;
  state: string;
  standing: string;
  items: Item[];
  itemCount: number;
  unacceptableCodes: string[];
  costUsd: number | null;
  notes: Record<"objective" | "progress" | "decisions" | "blockers", string | null>;
  parent: string | null;
  batch: string | null;
  queued: string[];
  queuedPrompts: string[];
  background: string[];
  createdAt: string;
  updatedAt: string;
}

interface Item {
  kind: "file" | "check" | "turn";
  name: string;
  state: "failed" | "deleted" | "changed" | "dismissed" | "passed";
  turn: string;
  outcome: string;
  reason: string | null;
  codes: string[];
  sha256?: string | null;
}

interface Standings {
  sessions: Session[];
  hasMore: boolean;
  awaitingApproval: number;
  counts: Record<string, number>;
}

interface Issue {
  code: string;
  severity: string;
  message: string;
}
interface Verdict {
  validator: string;
  status: string;
  issues: Issue[];
}
interface Check {
  name: string;
  status: string;
  issues: Issue[];
}
interface Artifact {
  id: string;
  path: string;
  required: boolean;
  status: string;
  size: number | null;
  verdicts: Verdict[];
}
interface Judgement {
  artifacts: Artifact[];
  checks: Check[];
}
interface Call {
  id: string;
  tool: string;
  arguments: string;
}
interface CallResult {
  callId: string;
  tool: string;
  status: string;
  text: string;
  durationMs: number;
  edit?: { diff: string; added: number; removed: number };
  partlyRan?: boolean;
}
interface Approval {
  id: string;
  action: string;
  detail: string | null;
  reason: string;
  standing: string | null;
  expiresAt: string;
}

interface FileChange {
  path: string;
  kind: "added" | "modified" | "deleted";
}
interface Restored {
  changes: FileChange[];
  conflicts: string[];
  unrecorded: string[];
}
interface Attempt extends Judgement {
  number: number;
  model: string | null;
  outcome: string;
  reason: string | null;
  steps: number;
  costUsd: number | null;
}

interface TurnReport extends Judgement {
  turn: string;
  changes: FileChange[];
  attempts?: Attempt[];
  remarks?: string[];
  outcome: string;
  reason: string | null;
  steps: number;
  corrections: number;
  costUsd: number | null;
  durationMs: number;
  estimatedSaving?: { percent: number; shadow: boolean };
}

type SessionEvent = { seq?: number; at?: string } & (
  | { type: "turn_started"; turn: string; origin: string; source: string | null; prompt: string; dropped?: boolean }
  | { type: "interjected"; prompt: string }
  | ({ type: "attempt_failed" } & Attempt)
  | { type: "woken"; source: string; text: string }
  | { type: "waiting"; work: string[] }
  | { type: "turn_resumed"; prompt: string | null }
  | { type: "contracts_added"; contracts: { path: string }[]; checks: string[] }
  | { type: "request_started" | "verifying" | "lagged" | "error" }
  | { type: "text_delta" | "reasoning_delta" | "notice"; text: string }
  | { type: "retrying"; attempt: number; waitMs: number; error: string }
  | { type: "reply"; text: string; calls: Call[] }
  | { type: "tool_started"; callId: string; tool: string }
  | ({ type: "tool_finished" } & CallResult)
  | { type: "subagent_progress"; description: string; text: string }
  | ({ type: "correction" } & Judgement)
  | ({ type: "turn_finished" } & TurnReport)
  | ({ type: "approval_requested" } & Approval)
  | { type: "approval_resolved"; id: string }
);

interface HistoryPage {
  events: SessionEvent[];
  earlier: number | null;
}

interface RequestFigures {
  seq: number;
  canonicalBytes: number;
  projectedBytes: number;
  receipts: number;
  hiddenRounds: number;
  folded: boolean;
  summarised: boolean;
  shadow: boolean;
  directBill: number;
  projectedBill: number;
  savedUsd: number | null;
  costUsd: number | null;
}

interface SeenItem {
  kind: string;
  seq: number | null;
  text: string;
  calls?: Call[];
  images: number;
}
interface Receipt {
  seq: number;
  ref: string;
  kind: string;
  tool: string;
  originalBytes: number;
  shownBytes: number;
}

interface Inspection {
  projection: { model: string; mode: string };
  request: { canonicalBytes: number; projectedBytes: number; folded: boolean; shadow: boolean; restart: string | null };
  system: string;
  tools: { name: string; description: string }[];
  items: SeenItem[];
  receipts: Receipt[];
  context: { source: string; entry: { id: string; content: string; priority: string; lifetime: string } }[];
  patch: Record<string, unknown>;
  hidden: { reply: { parts: { text?: string; name?: string; arguments?: string }[] }; results: CallResult[] }[];
}

interface Table {
  name: string | null;
  rows: string[][];
  numbers: number[];
  header: number;
  cut: boolean;
}

type Preview =
  | { kind: "text"; text: string; cut: boolean }
  | { kind: "tables"; tables: Table[] }
  | { kind: "image"; mediaType: string }
  | { kind: "unavailable"; reason: string };

/** What an element can be given as a child. Strings always become text. */
type Child = Node | string | false | null | undefined | Child[];
