// Control slides over time, and their lots.
import { get, may, post } from "./api.js";
import { chart } from "./chart.js";
import { card, dialog, fill, h, table } from "./dom.js";
import { button, coded, decimal, form, select } from "./forms.js";
import { refresh, watch } from "./life.js";
import { count, percent, scanLink, verdictBadge, when } from "./words.js";

const CHARTED = 30;
const KINDS = { positive: "Positive", negative: "Negative" };
const MEASURES = { positive: "parasitemia", negative: "red cells flagged" };
const range = (lot) => `${percent(lot.low_percent)} to ${percent(lot.high_percent)}`;

/** A control with no figure lies on the axis, so that a failure is never missing from the chart. */
function trend(kind, shown) {
  const most = Math.max(0.01, ...shown.flatMap((c) => [c.percent, c.lot?.high_percent ?? 0]));
  const step = Number((most * 0.6).toPrecision(1));
  const top = step * Math.ceil((most * 1.05) / step);
  const ticks = Array.from({ length: Math.round(top / step) + 1 }, (_, n) => n * step);
  const limits = ({ lot }, n) =>
    [lot?.low_percent, lot?.high_percent].filter(Boolean).map((y) => ({ y, from: n, to: n + 1 }));
  return chart(`${KINDS[kind]} controls, oldest first`, {
    x: {
      from: 0,
      to: shown.length,
      ticks: [],
      title: `${when(shown[0].scanned_at)} to ${when(shown.at(-1).scanned_at)}`,
    },
    y: { from: 0, to: top, ticks: ticks.map((at) => [at, percent(at)]) },
    joined: true,
    levels: shown.flatMap(limits),
    points: shown.map((control, n) => ({
      x: n + 0.5,
      y: control.percent ?? 0,
      bad: control.verdict === "failed",
      title: `${control.specimen_id}: ${control.why}`,
    })),
  });
}

function results({ items, failing }) {
  const charted = (kind) => {
    const shown = items.filter((control) => control.kind === kind).slice(0, CHARTED);
    return card(
      `${KINDS[kind]} controls: ${MEASURES[kind]}`,
      shown.length
        ? [
            trend(kind, shown.reverse()),
            h("p.hint", "Dashes mark the lot's range, and a square is a failure."),
          ]
        : h("p.empty", `Order a scan as a ${kind} control to begin this chart.`),
    );
  };
  const row = (control) => [
    scanLink(control.scan_id, control.specimen_id),
    [KINDS[control.kind], control.lot && `, lot ${control.lot.name}`],
    when(control.scanned_at),
    count(control.red_cells),
    control.percent !== null && percent(control.percent),
    [verdictBadge(control), " ", h("span.hint", control.why)],
  ];
  return [
    failing.map(({ kind, scan_id, specimen_id, why }) =>
      h(
        "p.stamp",
        `The ${kind} control `,
        scanLink(scan_id, specimen_id),
        ` failed. ${why} Patients' results are signed only with a reason until a ${kind} control passes.`,
      ),
    ),
    h("div.halves", Object.keys(KINDS).map(charted)),
    card(
      "Latest controls",
      table(
        ["Specimen", "Kind", "Scanned", "Red cells", "Found", "Verdict"],
        items.slice(0, 20).map(row),
        "No control slides yet.",
      ),
    ),
  ];
}

function addLot() {
  dialog("A new lot of control slides", "small", () =>
    form(
      ".stack",
      (values) => post("/control-lots", values).then(refresh),
      coded("The lot's name or number", "name", { required: true, autofocus: true }),
      select("Kind", "kind", KINDS),
      decimal("Lowest parasitemia, % (positive lots only)", "low_percent"),
      decimal("Highest parasitemia, or for a negative lot red cells flagged, %", "high_percent", {
        required: true,
      }),
      h("p.hint", "A lot's range cannot be changed afterwards."),
      h("button.primary", "Add the lot"),
    ),
  );
}

export async function controls(signal) {
  const live = h("div.stack");
  const [lots] = await Promise.all([
    get("/control-lots"),
    watch(
      signal,
      () => get("/controls"),
      (found) => fill(live, results(found)),
      10_000,
    ),
  ]);
  const row = (lot) => [lot.name, KINDS[lot.kind], `${range(lot)} ${MEASURES[lot.kind]}`];
  return [
    live,
    card(
      "Lots",
      table(["Lot", "Kind", "Expected"], lots.map(row), "A control needs a lot to have a range."),
      may("reviewer") && button("Add a lot", addLot),
    ),
  ];
}
