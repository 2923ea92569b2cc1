// Orders and scans, and the box that a specimen's number is typed or scanned into.
import { download, get, post, state } from "./api.js";
import {
  button,
  card,
  dialog,
  fill,
  form,
  h,
  input,
  refresh,
  repeat,
  select,
  table,
  tick,
  toast,
} from "./dom.js";
import { badge, outcomeOf, percent, stateBadge, when } from "./words.js";

const OPEN = ["waiting_for_slide", "scanning", "analysing", "interrupted"];
const FILTERS = { "": "All scans", waiting: "Waiting for a slide", unsigned: "To sign" };
const open = (scan) => (location.hash = `#/scans/${scan.id}`);

/** Order the same specimen again, for the same patient and request. */
export const rescan = (scan) => post("/scans", { ...scan.order, replaces: scan.id }).then(open);

async function enter({ specimen_id, patient_id, control, colour, ...numbers }) {
  const number = (name) => (name in numbers ? Number(numbers[name]) : undefined);
  const order = {
    specimen_id,
    patient_id,
    control,
    colour: Boolean(colour),
    fields: number("fields"),
    rbc_per_ul: number("rbc_per_ul"),
  };
  if ("parasitemia" in numbers)
    order.simulation = { parasitemia_percent: number("parasitemia"), seed: number("seed") };
  const { items } = await get("/scans", { specimen_id });
  const standing = items.find((scan) => OPEN.includes(scan.state));
  const earlier = !control && items.find((scan) => scan.state === "complete");
  if (standing) {
    toast("This specimen has an order already, which is used as it stands.", true);
    return open(standing);
  }
  if (!earlier) return open(await post("/scans", order));
  dialog("This specimen has been scanned", "small", () =>
    h(
      "div.stack",
      h("p", `It was scanned on ${when(earlier.started_at)}.`),
      button("Open that scan", () => open(earlier), "primary", { autofocus: true }),
      button("Scan it again", () =>
        rescan({ ...earlier, order: { ...earlier.order, ...JSON.parse(JSON.stringify(order)) } }),
      ),
    ),
  );
}

function entry() {
  const simulated = state.instrument.simulated && [
    input("Simulated parasitemia, %", "parasitemia", {
      type: "number",
      min: 0,
      max: 100,
      step: "any",
      value: 2,
    }),
    input("Simulated slide's seed", "seed", {
      type: "number",
      min: 0,
      value: Math.floor(Math.random() * 1e4),
    }),
  ];
  return card(
    null,
    form(
      "",
      enter,
      h(
        "div.row",
        input("Specimen number: type it, or scan its barcode", "specimen_id", {
          required: true,
          autofocus: true,
          maxlength: 64,
          class: "large",
        }),
        h("button.primary", "Continue"),
      ),
      h(
        "details",
        h("summary", "Options for a new order"),
        h(
          "div.columns",
          input("Patient identifier", "patient_id", { maxlength: 64 }),
          input("Red cells per µL", "rbc_per_ul", {
            type: "number",
            min: 200000,
            max: 15000000,
            placeholder: "5000000 assumed",
          }),
          input("Fields", "fields", { type: "number", min: 1, placeholder: "until enough cells" }),
          select("Control slide", "control", {
            "": "No, a patient's",
            negative: "Negative control",
            positive: "Positive control",
          }),
          simulated,
          tick("Colour, to rank white cells", "colour"),
        ),
      ),
    ),
  );
}

function row(scan) {
  const { fields_done, fields_total } = scan.progress;
  const shown = scan.outcome && scan.status !== "voided";
  return h(
    scan.urgent ? "tr.urgent" : "tr",
    h(
      "td",
      h("a", { href: `#/scans/${scan.id}` }, scan.specimen_id),
      scan.order.control && h("span.tag", "control"),
      scan.replaced_by && h("span.tag", "rescanned"),
    ),
    h("td", scan.order.patient_id),
    h(
      "td",
      stateBadge(scan),
      ["scanning", "analysing"].includes(scan.state) && ` ${fields_done} of ${fields_total}`,
    ),
    h("td", shown && badge(outcomeOf(scan)), " ", scan.urgent && badge("severe")),
    h(
      "td",
      shown &&
        scan.outcome === "detected" &&
        scan.parasitemia_percent !== null &&
        percent(scan.parasitemia_percent),
    ),
    h("td", when(scan.created_at)),
  );
}

async function importList({ target }) {
  const [file] = target.files;
  const { created, already_there } = await post("/worklist", file).finally(
    () => (target.value = ""),
  );
  toast(`${created} orders imported, and ${already_there} were there already.`, true);
  refresh();
}

export async function worklist(signal) {
  const list = h("div");
  const search = input("Search", "search", {
    type: "search",
    maxlength: 64,
    placeholder: "Specimen, patient or order",
  });
  const filter = select("Show", "filter", FILTERS);
  let cursors = [];
  let latest = 0;
  let drawn;

  async function load() {
    const asked = ++latest;
    const kind = filter.lastChild.value;
    const query = {
      search: search.lastChild.value.trim(),
      unsigned: kind === "unsigned",
      state: kind === "waiting" && "waiting_for_slide",
    };
    const [urgent, page] = await Promise.all([
      get("/scans", { ...query, urgent: true }),
      get("/scans", { ...query, cursor: cursors.at(-1) }),
    ]);
    if (asked !== latest || drawn === (drawn = JSON.stringify([urgent, page]))) return;
    const turn = (to) => () => ((cursors = to), load());
    const rows = [...urgent.items, ...page.items.filter((scan) => !scan.urgent)].map(row);
    fill(
      list,
      table(
        ["Specimen", "Patient", "State", "Outcome", "Parasitemia", "Ordered"],
        rows,
        query.search || kind ? "Nothing matches." : "No scans yet. Enter a specimen number above.",
      ),
      h(
        "div.row",
        cursors.length > 0 && button("Newer", turn(cursors.slice(0, -1))),
        page.next_cursor && button("Older", turn([...cursors, page.next_cursor])),
      ),
    );
  }

  for (const control of [search, filter])
    control.addEventListener("input", () => ((cursors = []), load()));
  await load();
  repeat(signal, 2000, load);
  const file = h("input", {
    type: "file",
    accept: ".csv,.tsv,.txt",
    hidden: true,
    onchange: importList,
  });
  return [
    h("h1.hidden", "Worklist"),
    entry(),
    card(
      null,
      h(
        "div.row",
        search,
        filter,
        h("span.gap"),
        file,
        button("Import orders", () => file.click()),
        button("Export results", () => download("/results.csv", "results.csv")),
      ),
      list,
    ),
  ];
}
