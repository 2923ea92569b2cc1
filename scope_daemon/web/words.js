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
};

export function badge(name) {
  const [sign, text, tone] = BADGES[name];
  return h(`span.badge.${tone}`, h("span", { "aria-hidden": "true" }, sign), text);
}

/** A signed `needs_review` means that the film is to be read by hand. */
export const outcomeOf = ({ outcome, status }) =>
  outcome === "needs_review" && status !== "preliminary" ? "inconclusive" : outcome;
export const outcomeText = (result) => BADGES[outcomeOf(result)][1];
export const stateBadge = (scan) => badge(scan.status ?? scan.state);

const whole = new Intl.NumberFormat("en-GB");
const clock = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const count = (value) => whole.format(value);
export const percent = (value) => `${Number(value.toPrecision(3))}%`;
export const when = (moment) => moment && clock.format(new Date(moment));
export const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;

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
