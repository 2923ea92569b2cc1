// Elements are built from nodes and never from markup, so text always stays text.

const SVG = new Set(["svg", "circle", "line", "rect", "text", "title", "polyline"]);
export const TYPED_IN = "textarea, input:not([type=checkbox], [type=radio], [type=file])";
const present = (children) => children.flat(9).filter((child) => child || child === 0);

/** h("a.button", { href }, "Open"). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const identity = (node) =>
  [node.tagName, node.href, node.name, node.ariaLabel ?? node.textContent].join();

/** Replace an element's content. The keyboard stays on a control that is drawn again. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && identity(document.activeElement);
  element.replaceChildren(...present(children));
  if (!focused) return;
  const controls = [...element.querySelectorAll("a, button, input, select, textarea")];
  const same = controls.filter((control) => identity(control) === focused);
  if (same.length === 1) same[0].focus({ preventScroll: true });
}

export const key = (name) => h("kbd", name);

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);

/** Links to the addresses under `base`. Each entry is `[name, [text]]`. */
export const links = (base, entries, current) =>
  entries.map(([name, [text]]) =>
    h("a", { href: `${base}/${name}`, "aria-current": name === current && "page" }, text),
  );

/** A row is a list of cells, or `{ cells, kind }`. On a phone each row becomes a card. */
export function table(headings, rows, empty) {
  if (!rows.length) return h("p.empty", empty);
  const heading = (text) => h("th", { scope: "col" }, text);
  const cell = (content, n) => h("td", { "data-heading": headings[n] }, content);
  const line = (row) => h(`tr.${row.kind ?? ""}`, (row.cells ?? row).map(cell));
  return h(
    "div.scroll",
    { tabindex: 0 },
    h("table", h("thead", h("tr", headings.map(heading))), h("tbody", rows.map(line))),
  );
}

/** A table that is read down its columns, and so stays a table on a phone. */
export const figureTable = (...parts) => h("div.figures", table(...parts));

export const facts = (pairs) =>
  h(
    "dl",
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** A picture that fails to load is tried again for as long as it is on the page. */
export function image(src, alt, extra = {}) {
  const retry = ({ target }) => {
    target.classList.add("failed");
    setTimeout(() => target.isConnected && target.setAttribute("src", target.src), 3000);
  };
  const onload = ({ target }) => target.classList.remove("failed");
  return h("img", { ...extra, src, alt, onerror: retry, onload });
}

const note = document.getElementById("toast");

/** All that lies outside the foremost dialog is inert, so the note must move into it. */
function raiseNote() {
  const dialogs = document.querySelectorAll("dialog[open]:not(.sign-in)");
  ([...dialogs].at(-1) ?? document.body).append(note);
  note.togglePopover(true);
}

/** Good news goes by itself. Anything else stays until the next action, or until it is closed. */
export function toast(content, good = false) {
  clearTimeout(toast.timer);
  if (!content) return (fill(note), note.togglePopover(false));
  const close = h("button.quiet", { type: "button", onclick: () => toast() }, "Dismiss");
  raiseNote();
  fill(note, h(good ? "p.good" : "p", h("span", content), !good && close));
  if (good) toast.timer = setTimeout(toast, 4000);
}

/** `build` gets a function that closes the dialog. It outlives a refresh, but not the address. */
export function dialog(title, kind, build) {
  function onclose() {
    if (box.contains(note)) raiseNote();
    box.remove();
  }
  const box = h(`dialog.${kind}`, { "aria-label": title, onclose });
  const close = () => box.close();
  const closer = h("button.quiet", { type: "button", onclick: close }, "Close");
  fill(box, h("div.bar", h("h2", title), closer), build(close));
  document.body.append(box);
  box.showModal();
  return box;
}
