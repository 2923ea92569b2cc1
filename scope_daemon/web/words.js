// How states, outcomes and figures are worded. Each badge has a sign as well as a colour.
import { h } from "./dom.js";

const BADGES = {
  waiting_for_slide: ["○", "Waiting for slide", "plain"],
  scanning: ["▶", "Scanning", "busy"],
  analysing: ["▶", "Analysing", "busy"],
  interrupted: ["!", "Interrupted", "warn"],
  cancelled: ["–", "Cancelled", "plain"],
  failed: ["!", "Failed", "warn"],
  preliminary: ["✎", "To sign", "busy"],
  final: ["✓", "Signed", "plain"],
  corrected: ["✓", "Corrected", "plain"],
  voided: ["×", "Voided", "plain"],
  detected: ["+", "Detected", "bad"],
  not_detected: ["−", "Not detected", "good"],
  needs_review: ["?", "Needs review", "warn"],
  inconclusive: ["?", "Inconclusive", "warn"],
  invalid: ["!", "Invalid", "warn"],
  severe: ["▲", "Severe", "severe"],
  may_be_severe: ["▲", "May be severe", "severe"],
  second_reader: ["✎", "For a second reader", "busy"],
  settling: ["!", "Readers differ", "warn"],
  control_passed: ["✓", "Passed", "good"],
  control_failed: ["×", "Failed", "bad"],
  control_pending: ["✎", "To sign", "busy"],
  control_voided: ["–", "Voided", "plain"],
};
export const DECISIONS = {
  confirmed: "Parasite",
  rejected: "No parasite",
  gametocyte: "Gametocyte",
  unsure: "Unsure",
};
export const DETAILS = {
  patient_id: "Patient identifier",
  patient_name: "Patient's name, as Family, Given",
  birth_date: "Date of birth",
  rbc_per_ul: "Red cells per µL",
  order_number: "Order number",
  visit: "Visit",
  requester: "Requested by",
  control: "Control slide",
  control_lot: "Control's lot",
};
export const SETTINGS = {
  laboratory_name: "The laboratory's name, for reports",
  second_reader: "Second reader",
  target_cells: "Red cells to scan",
  max_fields: "Most fields in a scan",
  enough_cells: "Red cells needed for a negative",
  severe_percent: "Severe from, %",
  retention: "Retention",
  hl7_senders: "Systems that may send HL7 orders",
  order_codes: "Test codes taken",
};

export function badge(name) {
  const [sign, text, tone] = BADGES[name];
  return h(`span.badge.${tone}`, h("span", { "aria-hidden": "true" }, sign), text);
}

/** A signed `needs_review` means that the film is to be read by hand. */
export const outcomeOf = ({ outcome, status }) =>
  outcome === "needs_review" && status !== "preliminary" ? "inconclusive" : outcome;
export const outcomeText = (result) => BADGES[outcomeOf(result)][1];
export function stateBadge({ state, status, reading }) {
  if (state !== "complete") return badge(state);
  return badge(reading in BADGES && status !== "voided" ? reading : status);
}
export const verdictBadge = ({ verdict }) => badge(`control_${verdict}`);
export const severity = ({ severe, may_be_severe }) =>
  severe ? badge("severe") : may_be_severe && badge("may_be_severe");
export const decisionText = (decision) => DECISIONS[decision] ?? "Undecided";
export const scanLink = (id, text) => h("a", { href: `#/scans/${id}` }, text);

const whole = new Intl.NumberFormat("en-GB");
const clock = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
export const count = (value) => whole.format(value);
export const percent = (value) => `${Number(value.toPrecision(3))}%`;
export const share = (fraction) => percent(100 * fraction);
export const when = (moment) => moment && clock.format(new Date(moment));
export const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;

export const modelName = ({ name = "", sha256 }) => `${name} ${sha256.slice(0, 12)}`.trim();
export const speciesText = (...names) => names.map((name) => `P. ${name}`).join(", ");
export const perUl = (value) => value !== null && `${count(value)} per µL`;
export const figure = ({ outcome, parasitemia_percent: value }) =>
  outcome === "detected" && value !== null && percent(value);
export const patient = ({ patient_id, patient_name, birth_date }) =>
  [patient_name, patient_id, birth_date && `born ${calendar.format(new Date(birth_date))}`]
    .filter(Boolean)
    .join(" · ");

/** Any stored value, for a list of changes. */
export function shown(value) {
  if (value === null || value === undefined || value.length === 0) return "none";
  if (typeof value !== "object") return String(value);
  const parts = Object.values(value).filter((part) => part !== null);
  return parts.map(shown).join(Array.isArray(value) ? "; " : " ");
}

export function deliveryText({ delivered_at, dropped_at, attempts, last_error }) {
  if (delivered_at) return `✓ Delivered ${when(delivered_at)}`;
  if (dropped_at) return `Dropped ${when(dropped_at)}`;
  return last_error ? h("span.problem", `! Stuck after try ${attempts}. ${last_error}`) : "Waiting";
}

export function interval({ parasitemia_interval_percent: ends }) {
  return ends && `${percent(ends[0])} to ${percent(ends[1])}`;
}

export const findings = ({ findings: found }) =>
  found.length > 0 &&
  h(
    "ul.findings",
    found.map(({ message, fields, unfit }) =>
      h(
        "li",
        message,
        fields.length > 0 &&
          ` (${fields.length} field${fields.length > 1 ? "s" : ""}${unfit ? " left out" : ""})`,
      ),
    ),
  );
