// A year's workload and quality indicators, month by month.
import { get, state } from "./api.js";
import { figureTable, h } from "./dom.js";
import { button } from "./forms.js";
import { count, speciesText } from "./words.js";

const named = new Intl.DateTimeFormat("en-GB", { month: "short", timeZone: "UTC" });
const span = (minutes) =>
  minutes < 120 ? `${Math.round(minutes)} min` : `${Math.round(minutes / 60)} h`;

function lines(found) {
  const figure = (title, key) => [title, (month) => count(month[key])];
  const species = [...new Set(found.flatMap((month) => Object.keys(month.species)))].sort();
  const bySpecies = (name) => [
    h(
      "span.under",
      name === "not_determined" ? "Species not determined" : h("i", speciesText(name)),
    ),
    (month) => count(month.species[name] ?? 0),
  ];
  const turnaround = (title, key) => [
    [`${title}, median`, (month) => (month[key] ? span(month[key].median_minutes) : "–")],
    [
      h("span.under", "9 in 10 within"),
      (month) => (month[key] ? span(month[key].ninetieth_minutes) : "–"),
    ],
  ];
  return [
    figure(h("strong", "Patients' slides"), "slides"),
    figure("Detected", "detected"),
    ...species.map(bySpecies),
    figure("Not detected", "not_detected"),
    figure("Inconclusive", "inconclusive"),
    figure("Not signed", "unsigned"),
    figure("Replaced unsigned", "replaced"),
    figure("Voided", "voided"),
    figure("Invalid scans", "invalid"),
    figure("Corrected", "corrected"),
    figure("Severe", "severe"),
    figure(h("span.under", "Someone was told"), "severe_told"),
    ...turnaround("Order to signature", "from_order"),
    ...turnaround("Collection to signature", "from_collection"),
    figure(h("strong", "Controls"), "controls"),
    figure(h("span.under", "Failed"), "controls_failed"),
  ];
}

export async function months(signal, asked) {
  const found = await get("/months", { year: asked });
  const year = Number(asked ?? found[0].month.slice(0, 4));
  const link = (to) =>
    h("a.button", { href: `#/quality/months/${to}` }, to < year ? `‹ ${to}` : `${to} ›`);
  const rows = lines(found).map(([title, read]) => [title, ...found.map(read)]);
  return [
    h(
      "div.row.unprinted",
      link(year - 1),
      link(year + 1),
      button("Print", () => print(), "primary"),
    ),
    h(
      "section.card.months",
      h("h2", `Malaria films in ${year}`),
      h("p", state.instrument.settings.laboratory_name),
      state.instrument.simulated && h("p.stamp", "Simulated slides."),
      figureTable(
        ["Figure", ...found.map(({ month }) => named.format(new Date(month)))],
        found.length ? rows : [],
        "This year has not begun.",
      ),
    ),
  ];
}
