// Orders and scans, the urgent ones first.
import { call, download, get, may, state } from "./api.js";
import { card, h, table } from "./dom.js";
import { entry } from "./entry.js";
import { button, coded, select } from "./forms.js";
import { importOrders } from "./importing.js";
import { refresh } from "./life.js";
import { paged } from "./lists.js";
import { instrumentNotices } from "./running.js";
import { changePassword } from "./session.js";
import {
  badge,
  figure,
  outcomeOf,
  patient,
  scanLink,
  severity,
  stateBadge,
  verdictBadge,
  when,
} from "./words.js";

const FILTERS = {
  all: ["All scans", {}],
  waiting: ["Waiting for a slide", { state: "waiting_for_slide" }],
  running: ["Running", { state: ["scanning", "analysing"] }],
  stopped: ["Interrupted or failed", { state: ["interrupted", "failed"] }],
  unsigned: ["To sign", { unsigned: true }],
  severe: ["Severe", { severe: true }],
};
const HEADINGS = ["Specimen", "Patient", "State", "Outcome", "Parasitemia", "Ordered"];
const MOST_URGENT = 500;

/** Kept from one visit to the next, so that Back returns to the same list. */
const wanted = { search: "", filter: "all" };

function row(scan) {
  const { fields_done, fields_total } = scan.progress;
  const stands = scan.outcome && scan.status !== "voided";
  const tags = [
    scan.order.control && "control",
    scan.replaced_by && "replaced",
    scan.correcting && "being corrected",
  ];
  const cells = [
    [scanLink(scan.id, scan.specimen_id), tags.map((tag) => tag && h("span.tag", tag))],
    patient(scan.order),
    [
      stateBadge(scan),
      ["scanning", "analysing"].includes(scan.state) && ` ${fields_done} of ${fields_total}`,
    ],
    scan.judgement
      ? verdictBadge(scan.judgement)
      : stands && [badge(outcomeOf(scan)), " ", severity({ ...scan, may_be_severe: scan.urgent })],
    stands && figure(scan),
    when(scan.created_at),
  ];
  return { cells, kind: scan.urgent ? "urgent" : "" };
}

async function read(cursor) {
  const query = { search: wanted.search.trim(), ...FILTERS[wanted.filter][1] };
  const [urgent, page] = await Promise.all([
    get("/scans", { ...query, urgent: true, limit: MOST_URGENT }),
    get("/scans", { ...query, cursor }),
  ]);
  const others = page.items.filter(({ id }) => !urgent.items.some((scan) => scan.id === id));
  const filtered = query.search || wanted.filter !== "all";
  return { ...page, items: [...urgent.items, ...others], filtered };
}

const draw = ({ items, filtered }) =>
  table(
    HEADINGS,
    items.map(row),
    filtered ? "Nothing matches." : "No scans yet. Enter a specimen number above.",
  );

function firstSteps() {
  // Another administrator may have chosen since this page was drawn.
  const choose = (retention) => () =>
    call("PATCH", "/settings", { retention, seen: { retention: "undecided" } }).finally(refresh);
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

export async function worklist(signal, offered) {
  const oninput = ({ target }) => (wanted[target.name] = target.value);
  const titles = Object.fromEntries(
    Object.entries(FILTERS).map(([name, [title]]) => [name, title]),
  );
  const filters = [
    coded("Search", "search", {
      type: "search",
      maxlength: 64,
      placeholder: "Specimen, patient or order",
      value: wanted.search,
      oninput,
    }),
    select("Show", "filter", titles, wanted.filter, { oninput }),
  ];
  const [notices, list] = await Promise.all([
    instrumentNotices(signal),
    paged(signal, filters, read, draw),
  ]);
  return [
    h("h1.hidden", "Worklist"),
    firstSteps(),
    entry(offered),
    notices,
    card(
      null,
      h(
        "div.row",
        filters,
        h("span.gap"),
        button("Import orders", importOrders),
        button("Export results", () => download("/results.csv", "results.csv")),
      ),
      list,
    ),
  ];
}
