// The audit trail.
import { get } from "./api.js";
import { card, h, table } from "./dom.js";
import { coded } from "./forms.js";
import { paged } from "./lists.js";
import { decisionText, DETAILS, scanLink, SETTINGS, shown, when } from "./words.js";

const label = (name) => SETTINGS[name] ?? DETAILS[name] ?? name.replaceAll("_", " ");

/** An entry gives a change as `changes: { name: [old, new] }`, or with its old values in `before`. */
function detail({ decisions = {}, changes = {}, before = {}, ...values }) {
  const kinds = Map.groupBy(Object.values(decisions), decisionText);
  const pairs = Object.keys(before).map((name) => [name, [before[name], values[name]]]);
  return [
    ...[...kinds].map(([text, cells]) => `${text}: ${cells.length}`),
    ...Object.entries(values)
      .filter(([name, value]) => value !== null && !(name in before))
      .map(([name, value]) => `${label(name)}: ${shown(value)}`),
    ...[...Object.entries(changes), ...pairs].map(
      ([name, [was, now]]) => `${label(name)}: ${shown(was)} → ${shown(now)}`,
    ),
  ].map((line) => h("p", line));
}

const row = (entry) => [
  when(entry.at),
  entry.actor,
  entry.action,
  entry.scan_id && scanLink(entry.scan_id, entry.specimen_id),
  detail(entry.detail),
];

export async function auditTrail(signal) {
  const search = coded("Search the trail", "search", {
    type: "search",
    maxlength: 64,
    placeholder: "Specimen, person, action or value",
  });
  const read = (cursor) =>
    get("/audit", { limit: 25, cursor, search: search.querySelector("input").value.trim() });
  const draw = ({ items }) =>
    table(["When", "Who", "What", "Specimen", "Detail"], items.map(row), "Nothing matches.");
  return card(
    "Audit trail",
    h("div.row", search),
    await paged(signal, [search], read, draw, 10_000),
  );
}
