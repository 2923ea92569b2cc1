// Keys go where they were meant. A barcode scanner types like a person, so its keys must be kept
// from acting as shortcuts, from landing in the wrong field, and from pressing a button.
import { h, toast, TYPED_IN } from "./dom.js";

const BURST_MS = 50; // No hand keeps up a key in this time, and most scanners do.
const GAP_MS = 200; // A slow scanner's next key comes within this, so a shortcut waits as long.
const TEXT_MS = 1000; // What is known to be text has ended after a pause as long as this.
const ENDINGS = ["Enter", "Tab"];
const BARCODE = /^(?=.*\d)\S{4,}$/;
// A barcode's own box needs no help, and a password manager types as fast as a scanner.
const LEFT_ALONE = ".barcode, [type=password], [autocomplete=username]";

const keysOf = new WeakMap();
/** The keys that came close together: `{ events, endsAt }`, with `actions` or with a `field`. */
let run;
let timer, scannedAt;

/**
 * Give `element` its keys, named in lower case. They work while it is the foremost thing, and each
 * action gets its key's event.
 */
export function shortcuts(element, keys) {
  keysOf.set(element, keys);
  element.classList.add("keyed");
  return element;
}

const inFront = (selector) =>
  (
    [...document.querySelectorAll("dialog[open]")].at(-1) ??
    document.querySelector("#page:not([inert])")
  )?.querySelector(selector);

function actionOf(event) {
  const [keys, name] = [keysOf.get(inFront(".keyed")) ?? {}, event.key.toLowerCase()];
  const capital = /^\p{Lu}$/u.test(event.key) && !event.getModifierState("CapsLock");
  return !capital && Object.hasOwn(keys, name) && (() => keys[name](event));
}

const textOf = ({ events }) => events.map(({ key }) => key).join("");
const isBurst = ({ events }) =>
  events.at(-1).timeStamp - events[0].timeStamp < BURST_MS * (events.length - 1);

function report(text) {
  const link = h("a", { href: `#/worklist/${encodeURIComponent(text)}` }, "Look it up");
  toast([`“${text}” was scanned or typed, and has changed nothing here. `, link]);
}

/** End the run. Outside a field, it was either a hand's shortcuts or text. */
function settle() {
  const ended = run;
  clearTimeout(timer);
  run = null;
  if (!ended?.actions) return;
  if (ended.actions.every(Boolean) && !isBurst(ended)) for (const act of ended.actions) act();
  else if (ended.events.length > 1) report(textOf(ended));
}

function write(field, value) {
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

/** A field of the class `coded` keeps a barcode that is all it holds. Others hand it on. */
function moveBarcode({ field, before }, text) {
  if (field.matches(".coded") && field.value === text) return;
  const box = inFront(".barcode");
  // The same barcode twice means that the first was meant for the box too.
  write(field, box && before === text ? "" : before);
  if (!box) return report(text);
  write(box, text);
  box.form.requestSubmit();
}

function inField(event) {
  const { key, target: field, timeStamp } = event;
  if (run?.field !== field || event.repeat) run = null;
  if (key.length === 1) {
    run ??= { events: [], field, before: field.value };
    run.events.push(event);
    run.endsAt = timeStamp + GAP_MS;
    return;
  }
  if (run && ENDINGS.includes(key) && isBurst(run) && BARCODE.test(textOf(run))) {
    event.preventDefault();
    scannedAt = timeStamp;
    moveBarcode(run, textOf(run));
  }
  run = null;
}

function onPrintable(event) {
  event.preventDefault();
  if (event.repeat) return;
  run ??= { events: [], actions: [] };
  run.events.push(event);
  run.actions.push(actionOf(event));
  const pause = run.actions.every(Boolean) ? GAP_MS : TEXT_MS;
  clearTimeout(timer);
  [timer, run.endsAt] = [setTimeout(settle, pause), event.timeStamp + pause];
}

function onNamed(event) {
  const action = actionOf(event);
  const ending = run && ENDINGS.includes(event.key);
  if (ending && run.events.length > 1) [run.actions, scannedAt] = [[false], event.timeStamp];
  if (ending || action || (event.repeat && event.key === "Enter")) event.preventDefault();
  settle();
  if (action) action();
}

function onKey(event) {
  const { key, target, timeStamp } = event;
  const command = event.metaKey || event.ctrlKey || event.altKey;
  if (!key || ["Shift", "AltGraph", "CapsLock"].includes(key)) return;
  if (command && !event.getModifierState("AltGraph")) return;
  // Some scanners end with two keys.
  if (ENDINGS.includes(key) && timeStamp - scannedAt < BURST_MS) return event.preventDefault();
  // A busy page is late with its timers, but each key knows when it was pressed.
  if (timeStamp > run?.endsAt) settle();
  // Text that began before there was a field for it must not end in one, with its start missing.
  const begun = Boolean(run?.actions);
  if (!begun && target.matches?.(TYPED_IN))
    return target.matches(LEFT_ALONE) ? settle() : inField(event);
  if (!begun) run = null;
  const printable = key.length === 1 && (key !== " " || begun);
  const box = !begun && printable && inFront(".barcode");
  if (box) return box.focus();
  if (!begun && target.matches?.("select")) return;
  (printable ? onPrintable : onNamed)(event);
}

addEventListener("keydown", onKey, true);
addEventListener("pointerdown", settle, true);
