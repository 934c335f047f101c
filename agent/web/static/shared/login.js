// Logging in, and the changes that need it.

import { get, post } from "./api.js";
import { $, closed, notice } from "./dom.js";

let user = null;

export async function readSession() {
  const session = await get("session");
  user = session.user;
  $("account").textContent = user === null ? "Log in" : `Log out ${user}`;
  return session;
}

export async function logIn() {
  const dialog = $("login");
  $("no-password").hidden = (await readSession()).password_is_set;
  $("login-error").textContent = "";
  dialog.returnValue = "no";
  dialog.showModal();
  const answer = await closed(dialog);
  $("login-form").elements.password.value = "";
  return answer === "yes";
}

/** Make a change, after a login if it needs one. Returns the reply, or null when it was not made. */
export async function change(path, body) {
  try {
    if (!(await readSession()).may_change && !(await logIn())) return null;
    return await post(path, body);
  } catch (refusal) {
    notice(refusal.message, "reject", 15);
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
$("unlock").addEventListener("click", logIn);
$("account").addEventListener("click", () => (user === null ? logIn() : post("logout").then(readSession)));
