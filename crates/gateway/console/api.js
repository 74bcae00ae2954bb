// Calls to the server. The pass is in local storage, which only this origin can read. A cookie would reach other ports.

const PASS_KEY = "bowline.pass";
/** A random id for one sign-in. What a tab keeps is for that sign-in alone. */
const VISIT_KEY = "bowline.visit";
const SIGNED_OUT_KEY = "bowline.signed-out";
/** A read is given up after this long, so that a dead connection cannot stall the reads behind it. */
const READ_MS = 60_000;

export class ApiError extends Error {
  /** @param {number} status 0 if the server was not reached. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

export const isSignedIn = () => localStorage.getItem(PASS_KEY) !== null;

/** @param {string} secret The server's token, or the code in a link. It is not kept. */
export async function signIn(secret) {
  const response = await send("console/sign-in", secret, { method: "POST" });
  localStorage.removeItem(SIGNED_OUT_KEY);
  localStorage.setItem(VISIT_KEY, freshKey());
  localStorage.setItem(PASS_KEY, (await response.json()).pass);
}

export const freshKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const visitId = () => localStorage.getItem(VISIT_KEY);

/** @param {string} reason Why the person did not choose it, if they did not. */
export function signOut(reason = "") {
  if (reason) localStorage.setItem(SIGNED_OUT_KEY, reason);
  for (const key of [PASS_KEY, VISIT_KEY]) localStorage.removeItem(key);
  sessionStorage.clear();
  location.reload();
}

/** Why the person was signed out, in this tab or another. */
export const signOutReason = () => localStorage.getItem(SIGNED_OUT_KEY) ?? "";

/** Follows a sign-in or a sign-out in another tab. */
export function followOtherTabs() {
  addEventListener("storage", ({ key, oldValue, newValue }) => {
    if (key === PASS_KEY && oldValue !== newValue) location.reload();
  });
}

/** @typedef {Omit<RequestInit, "headers"> & { headers?: Record<string, string> }} Options */

/** @param {string} url @param {string} secret @param {Options} options */
async function send(url, secret, options) {
  const headers = { ...options.headers, Authorization: `Bearer ${secret}` };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new ApiError(0, "the server cannot be reached");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `the server answered ${response.status}`);
}

/** @param {string} path Below `/v1/`. @param {Options} options */
export async function request(path, options = {}) {
  try {
    return await send(`v1/${path}`, localStorage.getItem(PASS_KEY) ?? "", options);
  } catch (error) {
    if (hasStatus(error, 401))
      signOut("You were signed out: your token was revoked or changed, or your 24 hours are over");
    throw error;
  }
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await request(path, { signal: AbortSignal.timeout(READ_MS) })).json();

/** @param {string} path @param {object} body @param {Record<string, string>} headers */
export const post = (path, body, headers = {}) =>
  request(path, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json" },
  });

/** @param {Record<string, string | number>} selection @returns {Promise<Standings>} */
export const standings = (selection) =>
  get(`standings?${new URLSearchParams(Object.entries(selection).map(([name, value]) => [name, String(value)]))}`);

/** @param {string} id */
export const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

/**
 * The route for a file. The file's path is encoded as one segment, so that no part of it has a meaning in the URL.
 * @param {string} id
 * @param {"artifacts" | "previews" | "uploads"} route
 * @param {string} path
 */
export const filePath = (id, route, path) => `${sessionPath(id)}/${route}/${encodeURIComponent(path)}`;

/**
 * Fetches every page that follows the list's last item, and appends the items to the list.
 * @param {{ seq?: number }[]} list
 * @param {string} path
 * @param {string} field
 */
export async function catchUp(list, path, field) {
  /** @type {number | null} */
  let after = list.at(-1)?.seq ?? 0;
  while (after !== null) {
    const page = await get(`${path}?after=${after}`);
    list.push(...page[field]);
    after = page.next;
  }
}
