// Who is signed in, and whether the daemon answers.
import { call, connection, get, post, Problem, state } from "./api.js";
import { dialog, fill, h, toast } from "./dom.js";
import { form, input } from "./forms.js";
import { refresh } from "./life.js";
import { when } from "./words.js";

const HEARTBEAT_MS = 3000;
const SILENCE_MS = 10_000;
const notice = document.getElementById("connection");
let signingIn;

function answers(yes) {
  const lost = document.body.classList.contains("offline");
  if (Boolean(yes) !== lost) return;
  document.body.classList.toggle("offline", !yes);
  fill(
    notice,
    !yes &&
      `The microscope has not answered since ${when(Date.now())}. This page may be out of date. What you have typed is kept, and the page goes on when the connection is back.`,
  );
}

/** Start afresh, with nothing of the last person's on the page. */
function restart() {
  location.reload();
  return new Promise(() => {});
}

export async function signOut() {
  await call("DELETE", "/session");
  sessionStorage.clear();
  await restart();
}

/** The form covers the page, which stays as it is for the same person to go on with. */
function signIn() {
  return (signingIn ??= new Promise((resolve) => {
    async function submit(values) {
      const me = await post("/session", values);
      if (me.role === "lis") {
        await call("DELETE", "/session");
        throw new Problem(403, "This account is for a LIS, which uses a token and not the pages.");
      }
      if (state.me && me.name !== state.me.name) await restart();
      signingIn = null;
      box.close();
      box.remove();
      resolve();
    }
    const box = h(
      "dialog.sign-in",
      {
        "aria-label": "Sign in",
        closedby: "none",
        onclose: () => box.isConnected && box.showModal(),
      },
      h(
        "div.narrow",
        h("h1", "Sign in to scope-daemon"),
        state.me && h("p.notice", "Your sign-in has ended. Sign in again to go on with your work."),
        form(
          ".card",
          submit,
          input("Name", "name", {
            required: true,
            value: state.me?.name,
            autofocus: !state.me,
            autocomplete: "username",
            autocapitalize: "off",
          }),
          input("Password", "password", {
            type: "password",
            required: true,
            autofocus: Boolean(state.me),
            autocomplete: "current-password",
          }),
          h("button.primary", "Sign in"),
        ),
        h("p.hint", "On a new microscope, use the link that it printed when it started."),
      ),
    );
    document.body.append(box);
    box.showModal();
  }));
}

export const newPassword = (label, extra) =>
  input(label, "password", {
    type: "password",
    autocomplete: "new-password",
    ...extra,
  });

export function changePassword() {
  async function submit(values) {
    await call("PUT", "/session/password", values);
    await refresh();
    toast("Your password is saved.", true);
  }
  const { has_password: known } = state.me;
  dialog("Set your password", "small", () =>
    form(
      ".stack",
      submit,
      known &&
        input("Old password", "old_password", {
          type: "password",
          required: true,
          autofocus: true,
        }),
      newPassword("New password, 10 characters or more", { required: true, autofocus: !known }),
      h("button.primary", "Save password"),
    ),
  );
}

/** Another tab may have signed someone else in, whose name would go under this page's work. */
export async function identify() {
  const me = await get("/session");
  if (state.me && me.name !== state.me.name) await restart();
  const changed = state.me && me.role !== state.me.role;
  state.me = me;
  return changed;
}

let beating = false;
async function beat() {
  if (document.hidden || beating || signingIn) return;
  beating = true;
  const silence = setTimeout(() => signingIn || answers(false), SILENCE_MS);
  const changed = await identify().catch(() => false);
  clearTimeout(silence);
  beating = false;
  if (changed) refresh();
}

Object.assign(connection, { answers, signIn });
setInterval(beat, HEARTBEAT_MS);
document.addEventListener("visibilitychange", beat);
