// Signing a result, or its correction.
import { offer, openScan } from "./actions.js";
import { get, post } from "./api.js";
import { byEyeFields, filmsRead, withByEye } from "./byeye.js";
import { changedCells } from "./decisions.js";
import { dialog, facts, h } from "./dom.js";
import { form, kept, textarea, tick } from "./forms.js";
import { count, DETAILS, figure, interval, patient, shown, speciesText, when } from "./words.js";

const SPECIES = ["falciparum", "vivax", "ovale", "malariae", "knowlesi"];
const STAGES = ["ring", "trophozoite", "schizont"];
export const OUTCOMES = {
  detected: "Detected",
  not_detected: "Not detected",
  inconclusive: "Inconclusive, read by hand",
};

export function correctionNotice(scan, { correction }) {
  if (!correction) return null;
  const changed = Object.keys(correction.cells).length;
  return h(
    "div.notice",
    h(
      "p",
      h("strong", "A correction is open"),
      ` (${correction.by}, ${when(correction.at)}): ${correction.reason} `,
      h("span.hint", `Cells that differ from the signed report: ${changed}.`),
    ),
    offer(scan, "discard_correction"),
  );
}

function differences(scan, { cells, details }) {
  const changes = Object.entries(cells).map(([id, [was, now]]) => ({ id, was, now }));
  const lines = Object.entries(details).map(([name, [was, now]]) => [
    DETAILS[name] ?? name,
    `${shown(was)} → ${shown(now)}`,
  ]);
  return h(
    "fieldset",
    h("legend", "What differs from the signed report"),
    changes.length || lines.length
      ? [facts(lines), changedCells(scan, changes)]
      : "No cell, and nothing in the order.",
  );
}

/** The first reader's signature, with whatever only the second one recorded. */
function proposedBy({ first, second }) {
  if (!first) return null;
  const given = (part) => Object.fromEntries(Object.entries(part ?? {}).filter(([, v]) => v));
  const [one, other] = [first.signature, second.signature];
  const by_eye = (one.by_eye ?? other.by_eye) && { ...given(other.by_eye), ...given(one.by_eye) };
  return { ...given(other), ...given(one), by_eye };
}

const secondReaderFields = ({ stage, needed_for }) =>
  stage !== "second_reader" &&
  (stage || needed_for.length > 0) && [
    tick("Pass it to a second reader", "pass"),
    h("div.if-alone", textarea("Why it is signed without a second reader", "single_reader_reason")),
  ];

/** Show the parts of the form that its choices so far call for. */
function fit(signature, signable, readings, event) {
  const { elements } = signature;
  const films = filmsRead(signature);
  const show = (selector, wanted) =>
    signature.querySelectorAll(selector).forEach((part) => {
      part.hidden = !wanted;
      for (const control of part.querySelectorAll("[name]:not([name=''])"))
        control.disabled = !wanted;
    });
  // The server judges a film together with the review, so a film opens every outcome.
  for (const radio of elements.outcome) {
    radio.disabled = Boolean(signable[radio.value]) && !films.length;
    radio.checked &&= !radio.disabled;
    radio.parentNode.querySelector("small")?.toggleAttribute("hidden", !radio.disabled);
  }
  if (films.includes(true) && event?.target.name !== "outcome") elements.outcome.value = "detected";
  const outcome = elements.outcome.value;
  show(".if-detected", outcome ? outcome === "detected" : !signable.detected);

  const asked = readings.stage ? !readings.covers_review : readings.needed_for.includes(outcome);
  if (elements.pass && !elements.pass.edited) elements.pass.checked = asked;
  const second = readings.stage === "second_reader";
  const passing = second || elements.pass?.checked;
  show(".if-alone", !passing && (asked || (readings.stage && event)));
  show(".if-signing", !passing);
  signature.querySelector(".primary").textContent = second
    ? "Finish the second reading"
    : passing
      ? "Finish the first reading"
      : "Sign";
}

/** Gives the dialog. `stale` is called if the review turns out to have changed. */
export async function signOff(scan, view, stale) {
  const { version, result, signable, suggested, notice, correction } = view;
  // A control may have failed since the page last asked.
  const [now, readings, signed] = await Promise.all([
    get(`/scans/${scan.id}/review`),
    get(`/scans/${scan.id}/readings`),
    correction && get(`/scans/${scan.id}/result`),
  ]);
  const before = signed ?? proposedBy(readings) ?? { species: [], stages: [] };
  const held = now.result.findings.filter(({ code }) => code === "control_failed");
  const choice = ([value, label]) =>
    tick([label, signable[value] && h("small", signable[value].replaceAll("`", ""))], "outcome", {
      type: "radio",
      value,
      required: true,
      checked: value === (suggested ?? (before.by_eye && before.outcome)),
    });
  const ticks = (name, values, label) =>
    values.map((value) =>
      tick(label(value), name, { value, checked: before[name].includes(value) }),
    );
  function stage(name) {
    const proposed = view.cells.filter(
      (cell) => cell.decision === "confirmed" && cell.kind === name,
    );
    return [name, proposed.length > 0 && h("small", `the model proposes ${proposed.length}`)];
  }
  async function submit(values) {
    const { pass = readings.stage === "second_reader", ...body } = withByEye(values);
    try {
      await post(`/scans/${scan.id}/${pass ? "readings" : "sign"}`, { version, ...body });
    } catch (error) {
      if (error.stale) {
        // This form could only be refused again. What was typed is kept for the next one.
        box.close();
        await stale();
      }
      throw error;
    }
    await openScan(scan, pass ? "readers" : "report");
  }
  const signature = form(
    ".stack",
    submit,
    facts([
      ["Patient", patient(scan.order)],
      [
        "Parasitemia",
        !signable.detected &&
          !notice &&
          figure(result) &&
          `${figure(result)} (${interval(result)})`,
      ],
      ["Red cells", count(result.red_cells)],
    ]),
    correction && differences(scan, correction),
    h("fieldset", h("legend", "Outcome"), h("div.stack", Object.entries(OUTCOMES).map(choice))),
    notice && h("p.notice", notice),
    !scan.order.control && byEyeFields(before.by_eye),
    h(
      "div.stack.if-detected",
      h(
        "fieldset",
        h("legend", "Species (none means not determined)"),
        ticks("species", SPECIES, (name) => h("i", speciesText(name))),
      ),
      h(
        "fieldset",
        h("legend", "Stages"),
        ticks("stages", STAGES, stage),
        result.review.gametocytes > 0
          ? tick("gametocytes", "", { checked: true, disabled: true })
          : tick("gametocytes", "gametocytes", { checked: before.gametocytes }),
      ),
    ),
    textarea("Comment", "comment", {}, before.comment),
    correction &&
      textarea("Reason for the correction", "reason", { required: true }, correction.reason),
    secondReaderFields(readings),
    held.length > 0 &&
      h(
        "div.stack.if-signing",
        held.map(({ message }) => h("p.stamp", message)),
        textarea("Why it is signed despite the control", "control_reason", { required: true }),
      ),
    h("button.primary", { autofocus: true }, "Sign"),
  );
  const adapt = (event) => fit(signature, signable, readings, event);
  kept(`sign ${scan.id}`, signature).addEventListener("input", adapt);
  adapt();
  const title = `${correction ? "Correct" : "Sign off"} ${scan.specimen_id}`;
  const box = dialog(title, "signing", () => signature);
  return box;
}
