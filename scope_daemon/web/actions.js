// What can be done to a scan as a whole. The server says which of these are open to this person.
import { call, download, get, may, post, withQuery } from "./api.js";
import { dialog, fill, h, toast } from "./dom.js";
import {
  ask,
  barcode,
  button,
  changing,
  coded,
  form,
  input,
  kept,
  number,
  restore,
  select,
  textarea,
  tick,
} from "./forms.js";
import { go, refresh } from "./life.js";
import { DETAILS, patient } from "./words.js";

export const openScan = ({ id }, tab = "") => go(`#/scans/${id}${tab && `/${tab}`}`);

const CONTROLS = {
  "": "No, a patient's",
  negative: "Negative control",
  positive: "Positive control",
};

/** The lots are fetched only for someone who comes to this field. */
function lotField(label, name, extra) {
  const list = h("datalist", { id: "lots" });
  const option = (lot) => h("option", { value: lot.name }, lot.kind);
  const onfocus = async () => fill(list, (await get("/control-lots")).map(option));
  return [coded(label, name, { ...extra, list: "lots", onfocus }), list];
}

const today = () => new Date().toLocaleDateString("sv"); // Swedish dates are written as ISO 8601.

const FIELDS = {
  patient_id: coded,
  order_number: coded,
  visit: coded,
  birth_date: (label, name, extra) =>
    input(label, name, { ...extra, type: "date", min: "1900-01-01", max: today() }),
  rbc_per_ul: (label, name, extra) =>
    number(label, name, { ...extra, placeholder: "5000000 assumed" }),
  control: (label, name, { value }) => select(label, name, CONTROLS, value),
  control_lot: lotField,
};

/** The fields for these details of an order. */
export const detailFields = (names, order = {}) =>
  names.map((name) => (FIELDS[name] ?? input)(DETAILS[name], name, { value: order[name] }));

/** `typed` are details that were entered elsewhere, and are offered for saving. */
export function amend(scan, typed) {
  const path = `/scans/${scan.id}`;
  async function write(changes, { review_version: version }) {
    await call("PATCH", `${path}/order`, { ...changes, version });
    await refresh();
    toast("The order is changed.", true);
  }
  const details = form(
    ".stack",
    changing(
      scan,
      () => get(path),
      write,
      ({ order }) => order,
    ),
    patient(scan.order) && h("p", `It is now for ${patient(scan.order)}.`),
    h("div.columns", detailFields(Object.keys(DETAILS), scan.order)),
    h(
      "p.hint",
      "Another patient identifier clears the name, birth date and visit, unless you change them too.",
    ),
    h("button.primary", "Save the order"),
  );
  restore(details, typed);
  dialog(`The order for ${scan.specimen_id}`, "wide", () => details)
    .querySelector("input")
    .focus();
}

function extend(scan) {
  dialog(`Scan more fields of ${scan.specimen_id}`, "small", () =>
    form(
      ".stack",
      (values) => post(`/scans/${scan.id}/extend`, values).then(() => openScan(scan)),
      h("p", "Put the same slide on the stage. The decisions made so far are kept."),
      number("Fields to add", "fields", { placeholder: "as many as a usual scan" }),
      barcode("Number on the slide", "specimen_id"),
      h("button.primary", "Scan more fields"),
    ),
  );
}

function importRecording(scan) {
  const send = ({ file, specimen_id }) =>
    post(withQuery(`/scans/${scan.id}/recording`, { specimen_id }), file).then(refresh);
  dialog(`Import a recording of ${scan.specimen_id}`, "small", () =>
    form(
      ".stack",
      send,
      input("The recording's folder, as a zip file", "file", {
        type: "file",
        accept: ".zip",
        required: true,
      }),
      barcode("Number of the specimen that it shows", "specimen_id"),
      h("button.primary", "Import the recording"),
      h("p.hint.while-busy", "Sending the recording. Keep this page open."),
    ),
  );
}

function rescan(scan) {
  const whose = patient(scan.order);
  const kind = (label, value) => tick(label, "kind", { type: "radio", value, required: true });
  ask(
    `Scan ${scan.specimen_id} again?`,
    `The new scan takes the place of this one${whose && `, for ${whose}`}.`,
    "Order the new scan",
    ({ kind }) => post(`/scans/${scan.id}/rescan`, { control: kind === "control" }).then(openScan),
    scan.order.control &&
      h(
        "fieldset",
        h("legend", "The slide is"),
        kind(`a ${scan.order.control} control`, "control"),
        kind("a patient's", "patient"),
      ),
  );
}

const reanalyse = (scan) =>
  post(`/scans/${scan.id}/analyses`).then(() =>
    openScan(scan, scan.state === "complete" ? "analyses" : ""),
  );

const cancel = (scan) =>
  ask(
    `Cancel the scan of ${scan.specimen_id}?`,
    scan.status
      ? "No more fields are added, and the scan keeps those that it has."
      : "A cancelled scan gives no result, and cannot be resumed.",
    "Yes, cancel it",
    () => post(`/scans/${scan.id}/cancel`).then(refresh),
  );

function withReason(scan, title, explanation, path, tab, submit) {
  const send = (values) =>
    post(`/scans/${scan.id}/${path}`, values).then(() => openScan(scan, tab));
  const reason = textarea("Reason", "reason", { required: true, autofocus: true });
  dialog(`${title} ${scan.specimen_id}`, "small", () =>
    kept(`${path} ${scan.id}`, form(".stack", send, h("p", explanation), reason, submit)),
  );
}

const openCorrection = (scan) =>
  withReason(
    scan,
    "Correct",
    "The signed report stands until you sign the correction, and then stays on record.",
    "correction",
    "review",
    h("button.primary", "Open the correction"),
  );

const voidResult = (scan) =>
  withReason(
    scan,
    "Void",
    "Void a result that belongs to the wrong slide. It stays on record, and this cannot be undone.",
    "void",
    "report",
    h("button.danger", "Void the result"),
  );

const discardCorrection = (scan) =>
  ask(
    "Discard the correction?",
    "The decisions and the order go back to what was signed.",
    "Discard it",
    () => call("DELETE", `/scans/${scan.id}/correction`).then(() => openScan(scan, "report")),
  );

const ACTIONS = {
  amend: ["Change the order", amend],
  extend: ["Scan more fields", extend],
  import_recording: ["Import a recording", importRecording],
  rescan: ["Scan it again", rescan],
  reanalyse: ["Analyse it again", reanalyse],
  open_correction: ["Correct the result", openCorrection],
  discard_correction: ["Discard the correction", discardCorrection],
  void: ["Void", voidResult],
  cancel: ["Cancel the scan", cancel],
};

/** Buttons for those of the named actions that can be done now. */
export const offer = (scan, ...names) =>
  names
    .filter((name) => scan.actions.includes(name))
    .map((name) => button(ACTIONS[name][0], () => ACTIONS[name][1](scan)));

/** All that can be done to a complete scan, from any of its tabs. */
export function menu(scan) {
  const buttons = offer(scan, ...Object.keys(ACTIONS));
  if (scan.state !== "complete" || !buttons.length) return null;
  const save = () => download(`/scans/${scan.id}/case.html`, `case-${scan.id}.html`);
  if (may("reviewer")) buttons.push(button("Export for an expert", save));
  const list = h("div.menu", { popover: true, onclick: () => list.togglePopover(false) }, buttons);
  return [
    Object.assign(h("button", { type: "button" }, "More…"), { popoverTargetElement: list }),
    list,
  ];
}
