// The shell: navigation, and choosing the page for the address.
import { admin } from "./admin.js";
import { get, may, state } from "./api.js";
import { deliveries } from "./deliveries.js";
import { fill, h, links, toast } from "./dom.js";
import "./doubles.js";
import { button } from "./forms.js";
import "./keys.js";
import { refresh, start } from "./life.js";
import { quality } from "./quality.js";
import { scanPage } from "./scan.js";
import { changePassword, identify, signOut } from "./session.js";
import { worklist } from "./worklist.js";

/** The pages of the menu: title, builder, and the role that it needs beyond a technician's. */
const PAGES = {
  worklist: ["Worklist", worklist],
  quality: ["Quality", quality],
  deliveries: ["Deliveries", deliveries],
  admin: ["Administration", admin, "administrator"],
};
const RETRY_MS = 3000;

function navigation(current) {
  const open = Object.entries(PAGES).filter(([, [, , role]]) => !role || may(role));
  const { instrument, me } = state;
  fill(
    document.getElementById("top"),
    h("a.brand", { href: "#/" }, h("img", { src: "/web/icon.svg", alt: "" }), "scope-daemon"),
    h("nav", { "aria-label": "Main" }, links("#", open, current)),
    instrument?.simulated && h("span.flag", "Simulated"),
    instrument && !instrument.validation && h("span.flag", "Research use only"),
    instrument?.control_failed && h("span.flag", "A control has failed"),
    button(me.name, changePassword, "quiet", { title: "Change your password" }),
    button("Sign out", signOut, "quiet"),
  );
}

async function content(signal) {
  const [name = "worklist", ...rest] = location.hash.split("/").slice(1).filter(Boolean);
  try {
    const parts = rest.map(decodeURIComponent);
    [, state.instrument] = await Promise.all([identify(), get("/instrument")]);
    signal.throwIfAborted();
    navigation(name);
    if (name === "scans") return await scanPage(signal, ...parts.map(encodeURIComponent));
    const [title, build] = Object.hasOwn(PAGES, name) ? PAGES[name] : PAGES.worklist;
    document.title = `${title} · scope-daemon`;
    return await build(signal, ...parts);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 0) setTimeout(() => signal.aborted || refresh(), RETRY_MS);
    // What is typed on this very page must outlast the lost connection.
    if (error.status === 0 && !document.getElementById("page").inert) return;
    if (error instanceof TypeError) reportError(error);
    if (state.me) navigation(name);
    return h(
      "div.narrow",
      h("h1", "This page cannot be shown"),
      h("p", error instanceof URIError ? "This is not the address of a page." : error.message),
      button("Try again", refresh),
    );
  }
}

addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message);
  // A refusal is no fault of the scripts, and stays out of the console.
  if ("status" in event.reason) event.preventDefault();
});
start(content);
