// Unsent messages. Each outlasts a visit to another page whole, and a reload without the content of its files.

import { freshKey, visitId } from "./api.js";

const PREFIX = "bowline.draft.";

/**
 * @typedef {object} Attachment
 * @property {string} name Its name in the workspace.
 * @property {File} [file] It is absent after a reload.
 * @property {string} [uploadedTo] The folder that has it already.
 */

/** @type {Map<string, Draft>} */
const open = new Map();

export class Draft {
  prompt = "";
  expect = "";
  /**
   * The name, folder and model of the session that is to be created for it.
   * @type {Record<string, string>}
   */
  settings = {};
  /** @type {Attachment[]} */
  attachments = [];
  /** The idempotency key. It changes only with the message, so resending after a lost answer starts no new turn. */
  key = freshKey();
  /**
   * The session that was created for it, while it is not known whether the message arrived there.
   * @type {string | undefined}
   */
  session;
  /**
   * Whether it was last sent to a running turn, until an answer comes. A resend must ask for the same.
   * @type {boolean | undefined}
   */
  interjects;
  #storageKey;

  /** @param {string} storageKey */
  constructor(storageKey) {
    this.#storageKey = storageKey;
    Object.assign(this, JSON.parse(sessionStorage.getItem(storageKey) ?? "{}"));
  }

  /** @param {string} name A session's id, or a word for a session that does not exist yet. */
  static of(name) {
    const own = `${PREFIX}${visitId()}.`;
    // Another tab may have signed someone else in.
    for (const key of Object.keys(sessionStorage)) {
      if (key.startsWith(PREFIX) && !key.startsWith(own)) sessionStorage.removeItem(key);
    }
    const draft = open.get(name) ?? new Draft(own + name);
    open.set(name, draft);
    return draft;
  }

  /** @param {Partial<Pick<Draft, "prompt" | "expect" | "attachments" | "settings" | "session">>} fields */
  change(fields) {
    Object.assign(this, fields, { key: freshKey(), interjects: undefined });
    this.save();
  }

  /**
   * Adds a file. It takes the place of one that a reload has lost, and gets a number if its name is taken.
   * @param {File} file
   */
  attach(file) {
    const others = this.attachments.filter((it) => it.file || it.name !== file.name);
    let name = file.name;
    for (let number = 2; others.some((it) => it.name === name); number++) {
      name = file.name.replace(/(\.[^.]*)?$/, ` (${number})$1`);
    }
    this.change({ attachments: [...others, { name, file }] });
  }

  clear() {
    this.session = undefined;
    this.change({ prompt: "", expect: "", attachments: [], settings: {} });
  }

  save() {
    try {
      sessionStorage.setItem(
        this.#storageKey,
        JSON.stringify(this, (name, value) => (name === "file" ? undefined : value)),
      );
    } catch {
      // A draft that is too long to keep can still be sent.
      sessionStorage.removeItem(this.#storageKey);
    }
  }
}
