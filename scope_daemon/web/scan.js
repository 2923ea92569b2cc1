// One scan: its heading, and the part that fits its state.
import { get } from "./api.js";
import { h } from "./dom.js";
import { fieldMap } from "./fieldmap.js";
import { report } from "./report.js";
import { review } from "./review.js";
import { running } from "./running.js";
import { whiteCells } from "./whitecells.js";
import { stateBadge } from "./words.js";

async function fields(signal, scan) {
  const reports = await get(`/scans/${scan.id}/fields`);
  return h(
    "section.card",
    h("h2", "Fields"),
    h("p.hint", "Where each field lies on the slide. Choose one to look closer."),
    fieldMap(scan, reports),
  );
}

const TABS = {
  review: ["Review", review],
  white: ["White cells", whiteCells],
  fields: ["Fields", fields],
  report: ["Report", report],
};

export async function scanPage(signal, id, tab) {
  const scan = await get(`/scans/${id}`);
  const complete = scan.state === "complete";
  if (!Object.hasOwn(TABS, tab)) tab = scan.status === "preliminary" ? "review" : "report";
  document.title = `${scan.specimen_id} · scope-daemon`;
  const link = (to, text) => to && h("a", { href: `#/scans/${to}` }, text);
  const tabs = Object.entries(TABS).map(([name, [text]]) =>
    h("a", { href: `#/scans/${id}/${name}`, "aria-current": name === tab && "page" }, text),
  );
  return [
    h(
      "div.heading",
      h("h1", scan.specimen_id),
      stateBadge(scan),
      scan.order.patient_id && h("span.hint", `Patient ${scan.order.patient_id}`),
      scan.order.control && h("span.tag", `${scan.order.control} control`),
      link(scan.order.replaces, "Replaces an earlier scan"),
      link(scan.replaced_by, "Replaced by a later scan"),
      complete && h("nav.tabs", { "aria-label": "This scan" }, tabs),
    ),
    await (complete ? TABS[tab][1] : running)(signal, scan),
  ];
}
