// The laboratory's validation of the model, and the method comparisons that it can cite.
import { call, download, get, may, post, state, withQuery } from "./api.js";
import { CRITERIA, comparisonSheet, referenceText, resultText } from "./comparisonsheet.js";
import { card, dialog, facts, h, table } from "./dom.js";
import {
  ask,
  button,
  changing,
  coded,
  decimal,
  form,
  input,
  number,
  select,
  textarea,
} from "./forms.js";
import { go, refresh } from "./life.js";
import { modelName, share, when } from "./words.js";

const address = (id) => `#/quality/comparisons/${id}`;

function validation(found) {
  const { validation: record } = state.instrument;
  const withdraw = () =>
    ask(
      "Withdraw the validation?",
      "Unsigned and later results are marked for research use only, and destinations that take only validated results get none.",
      "Withdraw it",
      () => call("DELETE", "/validation").then(refresh),
    );
  if (record) {
    const cited = found.find(({ id }) => id === record.comparison);
    return [
      facts([
        ["Validated", `${when(record.at)} by ${record.by}`],
        ["Comparison", cited && h("a", { href: address(cited.id) }, cited.plan.name)],
        ["Note", record.note],
      ]),
      may() && button("Withdraw the validation", withdraw),
    ];
  }
  const choices = Object.fromEntries([["", "None"], ...found.map((c) => [c.id, c.plan.name])]);
  return [
    h(
      "p",
      "Results are for research use only, until the laboratory has compared this model with its own microscopy and recorded that here.",
    ),
    may() &&
      form(
        ".stack",
        (values) => call("PUT", "/validation", values).then(refresh),
        select("The comparison that it cites", "comparison", choices),
        textarea("What was compared, and where the record is", "note", { required: true }),
        h("button", "Record the validation"),
      ),
  ];
}

async function model() {
  const { own_false_positive_rate: own } = await get("/controls");
  const { model: used } = state.instrument;
  return card(
    "The model",
    facts([
      ["Name", modelName(used)],
      ["Sensitivity a cell", share(used.performance.sensitivity.value)],
      ["Most flagged on your negative controls", own && share(own)],
    ]),
    may("reviewer") &&
      button("Export reviewed cells for training", () =>
        download("/training-set", "training-set.zip"),
      ),
  );
}

function begin() {
  dialog("A new method comparison", "small", () =>
    form(
      ".stack",
      (values) => post("/comparisons", values).then(({ id }) => go(address(id))),
      input("Name", "name", { required: true, autofocus: true }),
      input("The reference method", "reference_method", { required: true }),
      h("button.primary", "Begin the comparison"),
    ),
  );
}

function changePlan({ id, plan }) {
  const flat = ({ criteria, ...rest }) => ({ ...rest, ...criteria });
  const read = async () => (await get(`/comparisons/${id}`)).plan;
  function write(changes, seen) {
    const { name, reference_method, ...criteria } = { ...flat(seen), ...changes };
    const changed = { name, reference_method, criteria, seen };
    return call("PUT", `/comparisons/${id}/plan`, changed).then(refresh);
  }
  function limit([key, [title, unit]]) {
    const label = `${title}, at ${key.startsWith("min") ? "least" : "most"} ${unit}`;
    const slides = ["min_positives", "min_negatives"].includes(key);
    return (slides ? number : decimal)(label, key, { required: slides, value: plan.criteria[key] });
  }
  dialog("The laboratory's criteria", "wide", () =>
    form(
      ".stack",
      changing(plan, read, write, flat),
      input("Name", "name", { required: true, value: plan.name }),
      input("The reference method", "reference_method", {
        required: true,
        value: plan.reference_method,
      }),
      h("div.columns", Object.entries(CRITERIA).map(limit)),
      h("p.hint", "An empty criterion is not applied."),
      h("button.primary", "Save the criteria"),
    ),
  );
}

function imported({ references, ignored_columns, ignored_sheets, skipped }) {
  dialog(`Reference results imported: ${references.length}`, "small", () =>
    facts([
      ["Columns not read", ignored_columns.join(", ") || "None"],
      ["Sheets not read", ignored_sheets.join(", ")],
      ["Rows skipped", skipped.map((r) => `Line ${r.line}: ${r.text}. ${r.why}`).join("\n")],
    ]),
  );
}

function entry(path) {
  const enter = ({ detected, ...values }) =>
    post(`${path}/references`, [{ ...values, detected: detected === "true" }]);
  const upload = async ({ file }) => {
    const read = await post(`${path}/import`, file);
    await refresh();
    imported(read);
  };
  const outcomes = { "": "", true: "Detected", false: "Not detected" };
  return card(
    "Reference results",
    form(
      ".stack",
      (values) => enter(values).then(refresh),
      coded("Specimen", "specimen_id", { required: true, autofocus: true }),
      select("The reference's result", "detected", outcomes, "", { required: true }),
      decimal("Parasitemia, %", "parasitemia_percent"),
      number("or parasites per µL", "parasites_per_ul"),
      coded("Patient, if the number was reused", "patient_id"),
      h("button", "Enter it"),
    ),
    form(
      ".stack",
      upload,
      input("Or a spreadsheet of them", "file", { type: "file", required: true }),
      h("button", "Import the file"),
    ),
  );
}

async function comparison(id) {
  const path = `/comparisons/${encodeURIComponent(id)}`;
  const found = await get(path);
  const editable = !found.cited_at && may("reviewer");
  const remove = ({ specimen_id }) =>
    ask(`Remove ${specimen_id}?`, "The audit trail keeps its result.", "Remove it", () =>
      call("DELETE", withQuery(`${path}/references`, { specimen_id })).then(refresh),
    );
  const row = (slide) => [
    slide.reference.specimen_id,
    referenceText(slide),
    resultText(slide),
    editable && button("Remove", () => remove(slide.reference), "quiet"),
  ];
  const actions = h(
    "div.stack",
    button("Print", () => print(), "primary"),
    !found.cited_at && may() && button("Change the criteria", () => changePlan(found)),
  );
  return [
    h(
      "div.review",
      comparisonSheet(found),
      h("div.stack.unprinted", card(null, actions), editable && entry(path)),
    ),
    h(
      "section.card.unprinted",
      h("h2", "All specimens"),
      table(
        ["Specimen", "Reference", "This instrument", "Change"],
        found.evaluation.slides.map(row),
        "No reference results yet.",
      ),
    ),
  ];
}

export async function comparisons(signal, id) {
  if (id) return comparison(id);
  const [found, about] = await Promise.all([get("/comparisons"), model()]);
  const row = (one) => [
    h("a", { href: address(one.id) }, one.plan.name),
    one.plan.reference_method,
    `${when(one.created_at)} by ${one.created_by}`,
    when(one.cited_at),
  ];
  return [
    card(
      "Method comparisons",
      table(["Name", "Reference", "Begun", "Cited"], found.map(row), "None has been begun."),
      may() && button("Begin a comparison", begin),
    ),
    h("div.halves", card("Validation", validation(found)), about),
  ];
}
