// One scan: its heading, and the part that fits its state.
import { menu } from "./actions.js";
import { analyses } from "./analyses.js";
import { get } from "./api.js";
import { course } from "./course.js";
import { card, h, links } from "./dom.js";
import { fieldMap } from "./fieldmap.js";
import { refresh, watch } from "./life.js";
import { readers, readersNotice } from "./readers.js";
import { report } from "./report.js";
import { review } from "./review.js";
import { running } from "./running.js";
import { blastPrompt, whiteCells } from "./whitecells.js";
import { patient, scanLink, stateBadge, verdictBadge } from "./words.js";

const fields = async (signal, scan) =>
  card(
    "Fields",
    h("p.hint", "Where each field lies on the slide. Choose one to look closer."),
    fieldMap(scan, await get(`/scans/${scan.id}/fields`)),
  );

/**
 * Title, builder, and which scans have the tab if not all do. A builder gets the page's signal,
 * the scan, and `{ follow, again, part }`: see `scanPage`.
 */
const TABS = {
  review: ["Review", review],
  white: ["White cells", whiteCells],
  fields: ["Fields", fields],
  analyses: ["Analyses", analyses],
  readers: ["Readers", readers, (scan) => scan.reading],
  course: ["Course", course, (scan) => scan.order.patient_id],
  report: ["Report", report],
};

function firstTab({ status, correcting, reading }) {
  if (status !== "preliminary" && !correcting) return "report";
  return ["settling", "settled"].includes(reading) ? "readers" : "review";
}

/** When any of this changes, whoever changed it, the page is built again. */
const standing = (scan) =>
  JSON.stringify([
    scan.state,
    scan.report_version,
    scan.correcting,
    scan.reading,
    scan.replaced_by,
    scan.order,
    scan.finished_at,
  ]);

/**
 * `follow` takes a function that hears of lesser changes, and `again` asks for them now. `part` is
 * the rest of the address.
 */
export async function scanPage(signal, id, tab, part) {
  let scan, latest, follower;
  function changed(now) {
    [scan, latest] = [scan ?? now, now];
    return standing(now) === standing(scan) ? follower?.(now) : void refresh();
  }
  const again = await watch(signal, () => get(`/scans/${id}`), changed, 1000);
  signal.throwIfAborted();
  const follow = (listener) => (follower = listener)(latest);

  const complete = scan.state === "complete";
  const offered = Object.entries(TABS).filter(([, [, , has]]) => !has || has(scan));
  if (!offered.some(([name]) => name === tab)) tab = firstTab(scan);
  document.title = `${scan.specimen_id} · scope-daemon`;
  const tabs = links(`#/scans/${id}`, offered, tab);
  return [
    h(
      "div.heading",
      h("h1", scan.specimen_id),
      stateBadge(scan),
      scan.order.control && h("span.tag", `${scan.order.control} control`),
      scan.judgement && [verdictBadge(scan.judgement), h("span.hint", scan.judgement.why)],
      h("span.hint.gap", patient(scan.order) || (!scan.order.control && "No patient is given")),
      scan.order.replaces && scanLink(scan.order.replaces, "Replaces an earlier scan"),
      complete && h("nav.tabs", { "aria-label": "This scan" }, tabs),
      menu(scan),
    ),
    scan.replaced_by &&
      h("p.notice.unprinted", scanLink(scan.replaced_by, "A later scan replaces this one.")),
    complete && ["review", "report"].includes(tab) && blastPrompt(await get(`/scans/${id}/result`)),
    readersNotice(scan),
    await (complete ? TABS[tab][1] : running)(signal, scan, { follow, again, part }),
  ];
}
