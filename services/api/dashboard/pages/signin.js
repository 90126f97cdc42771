import { adjust } from "../core/address.js";
import { h } from "../core/dom.js";
import { session, signIn, token } from "../core/session.js";
import { brand } from "../parts/icons.js";

/** @param {Event} event */
function onsubmit(event) {
  event.preventDefault();
  signIn(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")));
  adjust({});
}

/** @param {Error} [problem] Why the token that was given has not been checked. */
export function signInPage(problem) {
  if (token() && !problem) return h("main.signin", { "aria-busy": "true" });
  const trouble = problem?.message ?? session.ended;
  return h(
    "main.signin",
    {},
    h(
      "form.panel",
      { onsubmit },
      h("div.brand", {}, brand()),
      h("h1", {}, "Sign in to your fleet"),
      trouble && h("p.notice.warn", { role: "alert" }, trouble),
      h(
        "label.field",
        {},
        "Token",
        h("input", { type: "password", name: "token", required: true, id: "token", autocomplete: "off", placeholder: "skerry1.…" }),
      ),
      h("button.primary", {}, "Sign in"),
      h(
        "p.quiet",
        {},
        "Or run ",
        h("code", {}, "skerry dashboard"),
        " for a link that signs you in. With an identity provider, run ",
        h("code", {}, "skerry login --oidc"),
        " first.",
      ),
    ),
  );
}
