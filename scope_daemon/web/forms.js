// Buttons and forms. Each does one thing at a time, and shows a refusal where its cause is.
import { Problem, state } from "./api.js";
import { dialog, fill, h, toast } from "./dom.js";

/** Run `action`, unless `element` is still busy with the one before. */
async function once(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  toast();
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}

export function button(label, action, kind = "", extra = {}) {
  const onclick = ({ currentTarget }) => once(currentTarget, action);
  return h(`button.${kind}`, { type: "button", onclick, ...extra }, label);
}

const field = (label, control) => h("div.field", h("label", h("span", label), control));

export const input = (label, name, extra = {}) =>
  field(label, h("input", { name, autocomplete: "off", ...extra }));

// The browser's own field for numbers drops a comma as it is typed, which makes 25 of 2,5.
export const number = (label, name, extra = {}) =>
  input(label, name, { inputmode: "numeric", ...extra });
export const decimal = (label, name, extra = {}) =>
  input(label, name, { inputmode: "decimal", ...extra });

/** A comma or a point sets thousands apart in a whole number, and else begins a fraction. */
function numberIn({ value, inputMode }) {
  const text = value.trim();
  const grouped = inputMode === "numeric" && /^[1-9]\d{0,2}([,.'\s]\d{3})+$/.test(text);
  if (grouped) return Number(text.replace(/\D/g, ""));
  return /^\d*[,.]?\d+(e-?\d+)?$/i.test(text) ? Number(text.replace(",", ".")) : NaN;
}

/** A field for a number that has a barcode of its own, such as a patient's. */
export const coded = (label, name, extra = {}) => input(label, name, { class: "coded", ...extra });

/** The box that a barcode goes to, wherever on its page the keyboard is. */
export const barcode = (label, name, extra = {}) =>
  input(label, name, {
    class: "barcode",
    onfocus: ({ target }) => target.select(),
    required: true,
    autofocus: true,
    autocapitalize: "off",
    spellcheck: "false",
    ...extra,
  });

export const textarea = (label, name, extra = {}, value = "") =>
  field(label, h("textarea", { name, rows: 2, ...extra }, value));

export const tick = (label, name, extra = {}) =>
  h("label.tick", h("input", { type: "checkbox", name, ...extra }), h("span", label));

export function select(label, name, options, chosen, extra = {}) {
  const choices = [...(options instanceof Map ? options : Object.entries(options))].map(
    ([value, text]) => h("option", { value, selected: value === chosen }, text),
  );
  return field(label, h("select", { name, ...extra }, choices));
}

const controlsOf = (form) => [...form.elements].filter((control) => control.name);
const ticks = (control) => ["checkbox", "radio"].includes(control.type);
const property = (control) => (ticks(control) ? "checked" : "value");

/** Numbers are numbers and empty is undefined. A tick is a boolean, or a list if it has a value. */
function valuesOf(form) {
  const values = {};
  for (const control of controlsOf(form).filter((control) => !control.disabled)) {
    const { name, type, value, checked } = control;
    if (type === "radio") values[name] = checked ? value : values[name];
    else if (type === "checkbox" && control.hasAttribute("value"))
      values[name] = [...(values[name] ?? []), ...(checked ? [value] : [])];
    else if (type === "checkbox") values[name] = checked;
    else if (type === "file") values[name] = control.files[0];
    else if (value.trim() === "") values[name] = undefined;
    else values[name] = control.inputMode ? numberIn(control) : value;
  }
  return values;
}

const slot = (control) => (ticks(control) ? `${control.name}=${control.value}` : control.name);

/** What a person has changed in a form, but for controls of the type `skipped`. */
export const editsOf = (form, skipped) =>
  Object.fromEntries(
    controlsOf(form)
      .filter((control) => control.edited && !["file", skipped].includes(control.type))
      .map((control) => [slot(control), control[property(control)]]),
  );

export function restore(form, edits = {}) {
  for (const control of controlsOf(form).filter((c) => slot(c) in edits && !c.disabled)) {
    control[property(control)] = edits[slot(control)];
    control.edited = true;
    control.closest("details")?.setAttribute("open", "");
  }
}

/**
 * Keep a form's edits under `name` until it is sent: through Escape, Back and a reload. A choice
 * among outcomes is not kept, since the review may have changed what it should be.
 */
export function kept(name, form) {
  const place = `${state.me.name}: ${name}`;
  restore(form, JSON.parse(sessionStorage[place] ?? "{}"));
  form.addEventListener(
    "input",
    () => (sessionStorage[place] = JSON.stringify(editsOf(form, "radio"))),
  );
  form.addEventListener("sent", () => sessionStorage.removeItem(place));
  return form;
}

/** What the browser can tell is wrong. The server judges the rest, and names the field too. */
function fault(control) {
  const { validity, type, inputMode, required, value, title } = control;
  if (validity.badInput) return "Complete this.";
  if (validity.valueMissing || (required && !value.trim()))
    return (
      {
        radio: "Choose one.",
        "select-one": "Choose one.",
        checkbox: "Tick this to go on.",
        file: "Choose a file.",
      }[type] ?? "Fill this in."
    );
  if (inputMode && value.trim() && !Number.isFinite(numberIn(control)))
    return "Enter a number, with no sign or unit.";
  return validity.patternMismatch ? title : control.validationMessage;
}

const holder = (control) => control.closest(".field, fieldset, .tick");
let faults = 0;

function mark(control, message) {
  const place = holder(control);
  place.querySelector(":scope > .problem")?.remove();
  const note = message && h("span.problem", { id: `fault-${++faults}`, role: "alert" }, message);
  for (const one of place.querySelectorAll(`[name="${control.name}"]`)) {
    one.ariaInvalid = note ? "true" : null;
    one.ariaDescribedByElements = note ? [note] : null;
  }
  if (!note) return;
  place.append(note);
  place.closest("details")?.setAttribute("open", "");
}

function refuse(form, { message, errors = [] }) {
  if (!form.checkVisibility()) return toast(message);
  const named = (name) =>
    controlsOf(form).find((control) => control.name === name && !control.disabled);
  // A key that lies deep in the request has a field that is named by the end of its path.
  const fieldOf = ({ field, inside = [] }) =>
    named(field) ?? inside.map((_, n) => named(inside.slice(n).join("."))).find(Boolean);
  // The server names keys, and a person knows them by their labels.
  const inOwnWords = (text) =>
    text.replaceAll("`", "").replace(/\w+_\w+/g, (name) => {
      const label = named(name)?.labels[0]?.querySelector("span").textContent;
      return label ? `“${label}”` : name;
    });
  const placed = errors.filter(fieldOf);
  for (const error of placed) mark(fieldOf(error), inOwnWords(error.message));
  const others = errors.filter((error) => !placed.includes(error)).map((error) => error.message);
  fill(form.lastChild, inOwnWords(errors.length ? others.join(" ") : message));
  if (!placed.length) form.lastChild.scrollIntoView({ block: "nearest" });
  // The next barcode must replace a refused one, not be added to it.
  const box = form.querySelector(".barcode");
  const first = placed.length ? fieldOf(placed[0]) : box;
  first?.focus();
  if (box && first === box) box.select();
}

/** `submit` gets the values, and may throw a refusal. A dialog closes once its form is sent. */
export function form(selector, submit, ...children) {
  async function send() {
    fill(element.lastChild);
    const controls = controlsOf(element).filter((control) => control.willValidate);
    for (const control of controls) mark(control);
    const errors = controls
      .map((control) => ({ field: control.name, message: fault(control) }))
      .filter((error) => error.message);
    if (errors.length) throw new Problem(422, "", errors);
    await submit(valuesOf(element), element);
    for (const control of controls) control.edited = false;
    element.dispatchEvent(new Event("sent"));
    element.closest("dialog")?.close();
  }
  function onsubmit(event) {
    event.preventDefault();
    once(element, send).catch((error) => refuse(element, error));
  }
  function oninput({ target }) {
    for (const control of controlsOf(element)) control.edited ||= control.name === target.name;
    mark(target);
  }
  const problem = h("p.problem", { role: "alert" });
  const element = h(`form${selector}`, { onsubmit, oninput, novalidate: true }, children, problem);
  return element;
}

/** Ask before something that cannot be undone. Enter alone closes the question. */
export const ask = (question, consequence, label, action, ...fields) =>
  dialog(question, "small", () =>
    form(".stack", action, h("p", consequence), fields, h("button.danger", label)),
  );

/**
 * The `submit` of a form that changes `record`, which `written` turns into the form's values.
 * `write` gets the values that differ, and the record, by which the server tells whether someone
 * else has changed it since. If so, `read` gives it afresh, and their changes are shown first.
 */
export function changing(record, read, write, written = (same) => same) {
  const differ = (one, other) => JSON.stringify(one ?? "") !== JSON.stringify(other ?? "");
  return async function submit(values, element) {
    const [before, was, names] = [record, written(record), Object.keys(values)];
    const mine = names.filter((name) => differ(values[name], was[name]));
    try {
      return await write(Object.fromEntries(mine.map((n) => [n, values[n] ?? null])), record);
    } catch (error) {
      if (!error.stale || !differ(before, (record = await read()))) throw error;
    }
    const now = written(record);
    function show(field) {
      const control = element.elements[field];
      if (!mine.includes(field)) {
        control[property(control)] = now[field] ?? "";
        return { field, message: "Someone has changed this. Save again if you agree." };
      }
      const option = [...(control.options ?? [])].find(({ value }) => value === now[field]);
      const theirs = option?.text ?? now[field] ?? "";
      return {
        field,
        message: `Someone has changed this to “${theirs}”. Save again to replace it.`,
      };
    }
    const theirs = names.filter((n) => differ(now[n], was[n]) && differ(now[n], values[n]));
    if (theirs.length) throw new Problem(409, "Someone else has changed this.", theirs.map(show));
    return submit(values, element);
  };
}
