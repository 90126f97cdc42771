// Who is signed in. The token stays in this tab, and goes with it.

const key = "skerry.token";

/** @type {Api.Role[]} */
const roles = ["viewer", "deployer", "operator", "admin"];

/** @type {{who?: Api.Identity, ended: string}} ended says why nobody is signed in any more. */
export const session = { ended: "" };

export const token = () => sessionStorage.getItem(key) ?? "";

/** @param {string} secret */
export function signIn(secret) {
  // A header cannot carry anything else, and no token has it.
  sessionStorage.setItem(key, secret.trim().replace(/[^!-~]/g, "?"));
  Object.assign(session, { who: undefined, ended: "" });
}

/** @param {string} why */
export function signOut(why) {
  sessionStorage.removeItem(key);
  Object.assign(session, { who: undefined, ended: why });
}

/** Signs in by the link of skerry dashboard, and takes its token out of the address. */
export function takeToken() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("token");
  if (secret === null || location.hash.startsWith("#/")) return;
  history.replaceState(null, "", "#/");
  signIn(secret);
}

/** @param {Api.Role} least */
export const has = (least) => session.who !== undefined && roles.indexOf(session.who.role) >= roles.indexOf(least);
