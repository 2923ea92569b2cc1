// The shell: sign-in, navigation, and choosing the page for the address.
import { admin } from "./admin.js";
import { call, get, may, post, state } from "./api.js";
import { controls } from "./controls.js";
import { deliveries } from "./deliveries.js";
import { button, card, dialog, fill, form, h, input, refresh, toast } from "./dom.js";
import { scanPage } from "./scan.js";
import { worklist } from "./worklist.js";

const PAGES = {
  worklist: ["Worklist", worklist],
  controls: ["Controls", controls],
  deliveries: ["Deliveries", deliveries],
  admin: ["Administration", admin],
};
const top = document.getElementById("top");
const page = document.getElementById("page");
const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "/web/icon.svg", alt: "" }), "scope-daemon");
let leaving = new AbortController();

function signIn() {
  fill(top, brand());
  const submit = (values) => post("/session", values).then(refresh);
  return h(
    "div.narrow",
    h("h1", "Sign in"),
    card(
      null,
      form(
        ".stack",
        submit,
        input("Name", "name", { required: true, autofocus: true, autocomplete: "username" }),
        input("Password", "password", {
          type: "password",
          required: true,
          autocomplete: "current-password",
        }),
        h("button.primary", "Sign in"),
      ),
    ),
    h("p.hint", "On a new microscope, use the link that it printed when it started."),
  );
}

function changePassword() {
  dialog("Set your password", "small", () =>
    form(
      ".stack",
      (values) => call("PUT", "/session/password", values).then(refresh),
      state.me.has_password &&
        input("Old password", "old_password", {
          type: "password",
          required: true,
          autofocus: true,
        }),
      input("New password, 10 characters or more", "password", {
        type: "password",
        required: true,
        minlength: 10,
        autofocus: !state.me.has_password,
      }),
      h("button.primary", "Save password"),
    ),
  );
}

function firstSteps() {
  const choose = (retention) => () => call("PATCH", "/settings", { retention }).then(refresh);
  return [
    !state.me.has_password &&
      h(
        "div.notice",
        h("p", "Set a password, so that you can sign in again."),
        button("Set a password", changePassword),
      ),
    may() &&
      state.instrument.settings.retention === "undecided" &&
      h(
        "div.notice",
        h(
          "p",
          "A slide takes 5 GB of frames. What should happen when the disk fills? Results and galleries are always kept.",
        ),
        button("Drop signed scans' frames", choose("drop_frames_when_short")),
        button("Keep everything", choose("keep_everything")),
      ),
  ];
}

function navigation(current) {
  const links = Object.entries(PAGES)
    .filter(([name]) => name !== "admin" || may())
    .map(([name, [text]]) =>
      h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, text),
    );
  fill(
    top,
    brand(),
    h("nav", { "aria-label": "Main" }, links),
    state.instrument.simulated && h("span.flag", "Simulated"),
    !state.instrument.validation && h("span.flag", "Research use only"),
    button(state.me.name, changePassword, "quiet", { title: "Change your password" }),
    button("Sign out", () => call("DELETE", "/session").then(refresh), "quiet"),
  );
}

async function content(signal) {
  const [name = "worklist", ...rest] = location.hash
    .split("/")
    .slice(1)
    .filter(Boolean)
    .map(encodeURIComponent);
  try {
    [state.me, state.instrument] = await Promise.all([get("/session"), get("/instrument")]);
    navigation(name);
    if (name === "scans") return await scanPage(signal, ...rest);
    const [title, build] = Object.hasOwn(PAGES, name) ? PAGES[name] : PAGES.worklist;
    document.title = `${title} · scope-daemon`;
    return [name === "worklist" && firstSteps(), await build(signal)];
  } catch (error) {
    if (error.status === 401) return signIn();
    return h(
      "div.narrow",
      h("h1", "This page cannot be shown"),
      h("p", error.message),
      button("Try again", refresh),
    );
  }
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const built = await content(signal);
  if (signal.aborted) return;
  fill(page, built);
  page.querySelector("[autofocus]")?.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
addEventListener("unhandledrejection", ({ reason }) =>
  reason.status === 401 ? show() : toast(reason.message),
);
show();
