// The systems that signed results are sent to.
import { call, get, Problem, withQuery, wrongField } from "./api.js";
import { card, dialog, h, table } from "./dom.js";
import { ask, button, changing, form, input, select, textarea, tick } from "./forms.js";
import { refresh } from "./life.js";

const KINDS = { hl7: "HL7 over MLLP", fhir: "FHIR over HTTP", webhook: "Signed webhook" };
const FLAGS = {
  test: "A test system: gets simulated results",
  takes_research_use: "Takes research-use results",
  allow_clear_text: "Allow clear text beyond this machine",
  codes_as_text: "Send coded answers as words",
  only_mapped: "Send only the observations in the code map",
  notes_as_observation: "Send comments as an observation",
};
const HL7 = {
  sending_application: "Sending application (MSH-3)",
  sending_facility: "Sending facility (MSH-4)",
  receiving_application: "Receiving application (MSH-5)",
  receiving_facility: "Receiving facility (MSH-6)",
  patient_id_authority: "Patient identifier's authority (PID-3.4)",
  enterer: "Enterer (ORC-10)",
  provider: "Provider (PV1-7)",
  location: "Location (PV1-3)",
  form: "OpenMRS form id (MSH-21)",
  time_zone: "Time zone, such as Africa/Nairobi",
};
const SECRETS = { authorization: "Authorization header", secret: "Webhook secret" };

const KEEPS_ORDERS = { "": "Decide by its address", true: "Yes", false: "No" };

const pathOf = (name) => `/destinations/${encodeURIComponent(name)}`;
const written = (to) => ({
  ...to,
  codes: JSON.stringify(to.codes ?? {}),
  keeps_orders: String(to.keeps_orders ?? ""),
});

/** A value that is empty is left out, so that it takes its default, or a secret stays. */
function body({ codes, keeps_orders, remove = [], ...values }) {
  try {
    values.codes = JSON.parse(codes ?? "{}");
  } catch {
    throw wrongField(
      "codes",
      'Write this as JSON, such as {"name": {"system": "urn:ours", "code": "1"}}.',
    );
  }
  if (keeps_orders) values.keeps_orders = keeps_orders === "true";
  for (const name of remove) values[name] = "";
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
}

function edit(known, to = { sending_application: "scope-daemon" }) {
  const old = written(to);
  const add = ({ name, ...values }) =>
    call("PUT", pathOf(name), body(values), { "If-None-Match": "*" }).then(refresh);
  async function read() {
    const now = (await get("/destinations"))[known];
    if (!now) throw new Problem(404, "Someone has removed this destination.");
    return now;
  }
  const write = (changes, seen) =>
    call("PUT", pathOf(known), body({ ...written(seen), ...changes, seen })).then(refresh);
  const secret = ([name, label]) =>
    h(
      "div",
      input(label, name, {
        type: "password",
        autocomplete: "new-password",
        placeholder: old[`has_${name}`] ? "unchanged" : "none",
      }),
      old[`has_${name}`] &&
        tick("Remove it", "remove", { value: name, "aria-label": `Remove it: ${label}` }),
    );
  dialog(known ? `Change ${known}` : "Add a destination", "wide", () =>
    form(
      ".stack",
      known ? changing(to, read, write, written) : add,
      h(
        "div.columns",
        !known &&
          input("Name", "name", {
            required: true,
            autofocus: true,
            pattern: String.raw`[A-Za-z0-9][\w.\-]{0,63}`,
            title: "Use letters and digits, and no spaces.",
          }),
        select("Kind", "kind", KINDS, old.kind),
        input("Address", "url", {
          required: true,
          autofocus: true,
          value: old.url,
          placeholder: "mllps://lis.example:2575",
        }),
        Object.entries(SECRETS).map(secret),
      ),
      h(
        "div.row",
        Object.entries(FLAGS).map(([name, label]) => tick(label, name, { checked: old[name] })),
      ),
      h(
        "details",
        h("summary", "HL7 fields, code map and certificate"),
        h(
          "div.stack",
          h(
            "div.columns",
            Object.entries(HL7).map(([name, label]) => input(label, name, { value: old[name] })),
          ),
          select(
            "FHIR orders come from this server",
            "keeps_orders",
            KEEPS_ORDERS,
            old.keeps_orders,
          ),
          textarea("Code map, as JSON", "codes", {}, old.codes),
          textarea("Certificate to trust, as PEM", "ca_pem", {}, old.ca_pem),
        ),
      ),
      h("button.primary", "Save the destination"),
    ),
  );
}

async function remove(name) {
  const outbox = await get("/outbox", { limit: 500 });
  const waiting = outbox.filter(
    (row) => row.destination === name && !row.delivered_at && !row.dropped_at,
  );
  ask(
    `Remove ${name}?`,
    "No more results are sent to it.",
    "Remove the destination",
    ({ discard_waiting }) =>
      call("DELETE", withQuery(pathOf(name), { discard_waiting })).then(refresh),
    waiting.length > 0 &&
      tick(`Drop the results that still wait for it: ${waiting.length}`, "discard_waiting", {
        required: true,
      }),
  );
}

export async function destinations() {
  const row = ([name, to]) => [
    name,
    KINDS[to.kind],
    to.url,
    ["validated", to.takes_research_use && "research use", to.test && "simulated"]
      .filter(Boolean)
      .join(", "),
    h(
      "div.row",
      button("Change", () => edit(name, to), "", { "aria-label": `Change ${name}` }),
      button("Remove", () => remove(name), "", { "aria-label": `Remove ${name}` }),
    ),
  ];
  return card(
    "Destinations",
    table(
      ["Name", "Kind", "Address", "Results that it takes", "Actions"],
      Object.entries(await get("/destinations")).map(row),
      "No destination is set, so results stay on this machine.",
    ),
    button("Add a destination", () => edit()),
  );
}
