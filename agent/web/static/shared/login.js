// Logging in, and the changes that need it.

import { get, post } from "./api.js";
import { $, closed, confirmed, notice } from "./dom.js";
import { said } from "./plain.js";

const ROLES = ["viewer", "operator", "engineer"];

let session = {};

export async function readSession() {
  session = await get("session");
  $("account").textContent = session.user === null ? "Log in" : `Log out ${session.user}`;
  return session;
}

const mayChangeAs = (role) => session.may_change && ROLES.indexOf(session.role) >= ROLES.indexOf(role);

async function logIn(title = "Log in") {
  const dialog = $("login");
  $("no-password").hidden = (await readSession()).password_is_set;
  $("login-title").textContent = title;
  $("login-error").textContent = "";
  dialog.returnValue = "no";
  dialog.showModal();
  const answer = await closed(dialog);
  $("login-form").elements.password.value = "";
  return answer === "yes";
}

/** Make a change, after a login if it needs one. Returns the reply, or null when it was not made. */
export async function change(path, body, role = "engineer") {
  try {
    await readSession();
    if (!mayChangeAs(role) && !(await logIn(`Log in as an ${role}`))) return null;
    return await post(path, body);
  } catch (refusal) {
    notice(said(refusal.message), "reject", 15);
    return null;
  }
}

$("login-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await post("login", Object.fromEntries(new FormData(event.target)));
    await readSession();
    $("login").close("yes");
  } catch (refusal) {
    $("login-error").textContent = refusal.message;
  }
});
$("login-cancel").addEventListener("click", () => $("login").close("no"));
$("unlock").addEventListener("click", () => logIn());
$("account").addEventListener("click", async () => {
  if (!session.user) return logIn();
  if (session.role === "viewer" && !(await confirmed("Log this panel out?", "It then needs a password.", "Log out")))
    return;
  await post("logout");
  await readSession();
});
