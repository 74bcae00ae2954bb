// The form that trades the server's token for a pass.

import { signIn } from "./api.js";
import { fill, h, messageOf } from "./dom.js";
import { brand } from "./icons.js";

/** @param {string} problem Why an earlier try failed. @param {() => void} done */
export function signInPage(problem, done) {
  const token = h("input", { id: "token", type: "password", required: true, autofocus: true, autocomplete: "off" });
  const note = h("p", { class: "problem", role: "alert" }, problem);
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const secret = token.value.trim();
    token.value = "";
    try {
      if (!/^[!-~]+$/.test(secret)) throw new Error("a token is visible ASCII, without spaces");
      await signIn(secret);
      done();
    } catch (error) {
      fill(note, messageOf(error));
    }
  };
  const help = [
    "The server says at its start where its token is. Or let ",
    h("code", "", "bowline serve --open"),
    " sign you in.",
  ];
  const form = h(
    "form",
    { class: "card", onsubmit },
    h("h1", "brand", brand()),
    h("label", "", "Token", token),
    note,
    h("button", "primary", "Sign in"),
    h("p", "muted", help),
  );
  return h("main", "sign-in", form);
}
