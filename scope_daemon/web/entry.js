// The box that a specimen's or an order's number is typed or scanned into.
import { amend, detailFields, openScan } from "./actions.js";
import { get, post, state } from "./api.js";
import { card, dialog, h, table } from "./dom.js";
import { barcode, button, decimal, editsOf, form, number, tick } from "./forms.js";
import { DETAILS, patient, scanLink, stateBadge, when } from "./words.js";

/** The number belongs to work that is done, or to more than one specimen, so a person chooses. */
function choose(scans, details, place) {
  const [latest] = scans;
  const one = scans.every((scan) => scan.specimen_id === latest.specimen_id);
  const typed = Object.keys(details).length > 0;
  const row = (scan) => [
    scanLink(scan.id, scan.specimen_id),
    patient(scan.order),
    stateBadge(scan),
    when(scan.created_at),
  ];
  dialog(
    one ? "This specimen has been scanned" : "This number belongs to several specimens",
    "wide",
    () => [
      table(["Specimen", "Patient", "State", "Ordered"], scans.map(row)),
      typed && h("p.notice", "The details that you typed are not saved yet."),
      one &&
        h(
          "div.row",
          button("Open that scan", () => openScan(latest), "primary", { autofocus: !typed }),
          typed &&
            latest.actions.includes("amend") &&
            button("Add these details to it", () =>
              openScan(latest).then(() => amend(latest, details)),
            ),
          latest.actions.includes("rescan") &&
            button("Scan it again", () => place({ replaces: latest.id })),
          latest.report_version > 0 &&
            button("It is a new specimen with the same number", () => place()),
        ),
    ],
  );
}

async function enter({ specimen_id: entered, parasitemia_percent, seed, ...values }, element) {
  // An order that stands must get what was typed, and none of the form's defaults.
  const edits = editsOf(element);
  const edited = (name) => name in edits || `${name}=on` in edits;
  const typed = Object.entries(values).filter(
    ([name, value]) => edited(name) && value !== undefined,
  );
  const simulation = state.instrument.simulated ? { parasitemia_percent, seed } : undefined;
  const { specimen_id, scans, unscanned } = await get("/scans/lookup", { specimen_id: entered });
  const place = (more) =>
    post("/scans", { specimen_id, simulation, ...Object.fromEntries(typed), ...more }).then(
      openScan,
    );

  if (!scans.length) return place();
  if (!unscanned) {
    element.elements.specimen_id.select();
    return choose(scans, Object.fromEntries(typed.filter(([name]) => name in DETAILS)), place);
  }
  if (edited("parasitemia_percent") || edited("seed")) return place();
  return typed.length ? place({ simulation: undefined }) : openScan(unscanned);
}

/** `offered` is a number to begin with. */
export function entry(offered) {
  const simulated = state.instrument.simulated && [
    decimal("Simulated parasitemia, %", "parasitemia_percent", { value: 2 }),
    number("Simulated slide's seed", "seed", { value: Math.floor(Math.random() * 1e4) }),
  ];
  const box = form(
    "",
    enter,
    h(
      "div.row",
      barcode("Specimen number or order number: type it, or scan its barcode", "specimen_id", {
        value: offered,
      }),
      h("button.primary", "Continue"),
    ),
    h(
      "details",
      h("summary", "Patient and options"),
      h(
        "div.columns",
        detailFields([
          "patient_id",
          "patient_name",
          "birth_date",
          "rbc_per_ul",
          "control",
          "control_lot",
        ]),
        number("Fields", "fields", { placeholder: "until enough cells" }),
        simulated,
        tick("Colour", "colour", { checked: true }),
      ),
    ),
  );
  return card(null, box);
}
