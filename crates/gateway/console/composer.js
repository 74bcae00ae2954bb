// The message box, where a person writes a prompt, attaches files and names the deliverables.

import { ApiError, filePath, get, hasStatus, post, request, sessionPath } from "./api.js";
import { confirmed } from "./dialog.js";
import { button, fill, h, messageOf } from "./dom.js";
import { Draft } from "./drafts.js";
import { bytes } from "./format.js";
import { icon, iconButton } from "./icons.js";
import { roster } from "./roster.js";

/** The server's upload limit. It is checked here so that a larger file is refused before it is sent. */
const MAX_UPLOAD_BYTES = 100 * 2 ** 20;

/**
 * Whether the workspace has this file. A forbidden name counts as missing: its upload then fails and says why.
 * @param {string} id
 * @param {string} name
 */
async function exists(id, name) {
  try {
    await request(filePath(id, "artifacts", name), { method: "HEAD" });
    return true;
  } catch (error) {
    if ([400, 403, 404].some((status) => hasStatus(error, status))) return false;
    throw error;
  }
}

/**
 * @typedef {object} Destination
 * @property {string} draft The name of the draft. Without `create`, it is the session's id.
 * @property {() => string} folder Names the folder that attachments go to.
 * @property {() => Promise<string>} [create] Creates the session, and gives its id.
 * @property {(id: string) => Promise<unknown>} [discard] Deletes it again, because its first message was not sent.
 * @property {() => boolean} [isWorking] Whether a turn is running.
 * @property {(id: string) => void} sent
 */

export class Composer {
  #prompt = h("textarea", {
    id: "prompt",
    rows: 1,
    "aria-label": "Message",
    placeholder: "Describe a task",
    oninput: () => this.#typed(),
    onkeydown: (/** @type {KeyboardEvent} */ event) => this.#pressed(event),
    onpaste: (/** @type {ClipboardEvent} */ event) =>
      event.clipboardData?.types.includes("text/plain") || this.#attach(event.clipboardData?.files),
  });
  #expect = h("input", {
    name: "expect",
    placeholder: "e.g. report.xlsx",
    autocomplete: "off",
    oninput: () => this.#typed(),
  });
  /** @type {HTMLInputElement} */
  #picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => this.#attach(this.#picker.files),
  });
  #chips = h("div", "row wrap attachments");
  #problem = h("p", { class: "problem", role: "alert" });
  #send = h("button", { class: "primary square send", "aria-label": "Send", title: "Send (Enter)" }, icon("up"));
  /** Holds further controls, which are shown before the send button. */
  extras = h("span", "row");
  /** Whether the problem that is shown is only that the server could not be reached. */
  #wasUnreachable = false;
  #destination;
  #draft;

  /** @param {Destination} destination @param {AbortSignal} closed */
  constructor(destination, closed) {
    this.#destination = destination;
    this.#draft = Draft.of(destination.draft);
    const forgetOutage = () => {
      if (!this.#wasUnreachable || !roster.isReachable) return;
      this.#wasUnreachable = false;
      fill(this.#problem);
    };
    roster.addEventListener("change", forgetOutage, { signal: closed });
    const expect = h(
      "label",
      { class: "expect", title: "Files that the turn must deliver, separated by commas" },
      "Deliver",
      this.#expect,
    );
    const tools = h(
      "div",
      "row",
      iconButton("attach", "Attach files", () => this.#picker.click()),
      expect,
      this.extras,
      this.#send,
    );
    this.element = h(
      "form",
      { class: "composer", onsubmit: (event) => this.#submit(event) },
      this.#chips,
      this.#prompt,
      this.#problem,
      tools,
      this.#picker,
    );
    this.#show();
    requestAnimationFrame(() => this.#fit());
  }

  focus() {
    this.#prompt.focus();
  }

  /**
   * Attaches the files that are dropped on this element.
   * @param {HTMLElement} area
   */
  acceptDrops(area) {
    for (const type of /** @type {const} */ (["dragover", "drop"])) {
      area.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        if (type === "drop") this.#attach(event.dataTransfer.files);
      });
    }
  }

  /** @param {KeyboardEvent} event */
  #pressed(event) {
    // A touch keyboard has no Shift-Enter, so there Enter makes a new line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    this.element.requestSubmit();
  }

  #typed() {
    this.#draft.change({ prompt: this.#prompt.value, expect: this.#expect.value });
    this.#fit();
  }

  #fit() {
    this.#prompt.style.height = "auto";
    this.#prompt.style.height = `${this.#prompt.scrollHeight}px`;
  }

  /** @param {FileList | null | undefined} files */
  #attach(files) {
    fill(this.#problem);
    for (const file of files ?? []) {
      if (file.size > MAX_UPLOAD_BYTES) fill(this.#problem, `${file.name} is larger than 100 MiB`);
      else this.#draft.attach(file);
    }
    this.#picker.value = "";
    this.#show();
  }

  #show() {
    const { prompt, expect, attachments } = this.#draft;
    [this.#prompt.value, this.#expect.value] = [prompt, expect];
    const chips = attachments.map(({ name, file, uploadedTo }) => {
      const remove = () => {
        this.#draft.change({ attachments: attachments.filter((it) => it.name !== name) });
        this.#show();
        this.focus();
      };
      const size = file ? bytes(file.size) : uploadedTo === undefined ? "attach it again" : "uploaded";
      const chip = button(
        "chip",
        remove,
        icon("file"),
        h("span", "clip", name),
        h("span", "muted", size),
        icon("cross"),
      );
      chip.setAttribute("aria-label", `Remove ${name}`);
      return chip;
    });
    fill(this.#chips, chips);
    this.#fit();
  }

  /** @param {Event} event */
  async #submit(event) {
    event.preventDefault();
    const draft = this.#draft;
    if (this.#send.disabled || (!draft.prompt.trim() && !draft.attachments.length)) return;
    this.#setBusy(true);
    try {
      await this.#deliver();
    } catch (error) {
      this.#wasUnreachable = hasStatus(error, 0);
      fill(this.#problem, messageOf(error));
    } finally {
      draft.save();
      this.#setBusy(false);
    }
  }

  async #deliver() {
    const [draft, { create, sent }] = [this.#draft, this.#destination];
    const id = create ? (draft.session ??= await create()) : this.#destination.draft;
    try {
      if (!(await this.#upload(id))) return await this.#giveUp();
      const names = draft.attachments.map(({ name }) => name);
      const attached = names.length > 0 && `Uploaded to the workspace: ${names.join(", ")}`;
      const prompt = [draft.prompt.trim(), attached].filter(Boolean).join("\n\n");
      const expect = draft.expect
        .split(",")
        .map((path) => path.trim())
        .filter(Boolean);
      // Deliverables need a turn of their own.
      draft.interjects ??= !expect.length && !!this.#destination.isWorking?.();
      draft.save();
      const body = { prompt, expect, interject: draft.interjects };
      await post(`${sessionPath(id)}/turns`, body, { "Idempotency-Key": draft.key });
    } catch (error) {
      // Without a refusal from the server, the message may have arrived.
      if (!(error instanceof ApiError) || (error.status >= 400 && error.status < 500)) await this.#giveUp();
      throw error;
    }
    draft.clear();
    this.#show();
    sent(id);
  }

  /** Deletes a session that was created for this message, unless an earlier try has reached it. */
  async #giveUp() {
    const id = this.#draft.session;
    this.#draft.session = undefined;
    if (id && !(await get(`${sessionPath(id)}/history`)).events.length) await this.#destination.discard?.(id);
  }

  /** @param {boolean} isBusy */
  #setBusy(isBusy) {
    if (isBusy) {
      fill(this.#problem);
      this.focus();
    }
    this.#send.disabled = this.#prompt.readOnly = this.#chips.inert = isBusy;
    fill(this.#send, isBusy ? h("span", "spinner") : icon("up"));
  }

  /**
   * Uploads the attachments. Returns false if the person would rather keep a file that one of them would replace.
   * @param {string} id
   */
  async #upload(id) {
    const folder = this.#destination.folder();
    for (const attachment of this.#draft.attachments.filter(({ uploadedTo }) => uploadedTo !== folder)) {
      const { name, file } = attachment;
      if (!file) throw new Error(`${name} was lost when the page was loaded again; attach it again, or remove it`);
      if (
        (await exists(id, name)) &&
        !(await confirmed(`Replace ${name}?`, "The workspace already has a file of this name.", "Replace"))
      )
        return false;
      await request(filePath(id, "uploads", name), { method: "PUT", body: file }).catch((error) => {
        throw new ApiError(error.status, `could not upload ${name}: ${error.message}`);
      });
      attachment.uploadedTo = folder;
    }
    return true;
  }
}
