// Elements are built from nodes and never from markup, so text always stays text.

const SVG = new Set(["svg", "circle", "line", "rect", "text", "title", "polyline"]);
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

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export function toast(text, good = false) {
  const box = document.getElementById("toast");
  fill(box, h(good ? "p.good" : "p", text));
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => fill(box), good ? 4000 : 10_000);
}

export const button = (label, onclick, kind = "", extra = {}) =>
  h(`button.${kind}`, { type: "button", onclick, ...extra }, label);

export const key = (name) => h("kbd", name);

export const input = (label, name, extra = {}) =>
  h("label.field", h("span", label), h("input", { name, autocomplete: "off", ...extra }));

export const textarea = (label, name, extra = {}, value = "") =>
  h(
    "label.field",
    h("span", label),
    h("textarea", { name, rows: 2, maxlength: 2000, ...extra }, value),
  );

export const tick = (label, name, extra = {}) =>
  h("label.tick", h("input", { type: "checkbox", name, ...extra }), h("span", label));

export function select(label, name, options, chosen) {
  const choices = Object.entries(options).map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h("label.field", h("span", label), h("select", { name }, choices));
}

/** `submit` gets the filled-in values. If it throws, the reason is shown in the form. */
export function form(selector, submit, ...children) {
  const problem = h("p.problem", { role: "alert" });
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    const data = new FormData(event.target);
    fill(problem);
    try {
      await submit(
        Object.fromEntries([...data].filter(([, value]) => value !== "")),
        data,
        event.target,
      );
    } catch (error) {
      fill(problem, error.message);
    } finally {
      busy = false;
    }
  }
  return h(`form${selector}`, { onsubmit }, children, problem);
}

export function dialog(title, kind, build) {
  const box = h(`dialog.${kind}`, { "aria-label": title, onclose: () => box.remove() });
  const close = () => box.close();
  fill(box, h("div.bar", h("h2", title), button("Close", close, "quiet")), build(close));
  document.getElementById("page").append(box);
  box.showModal();
  return box;
}

export function table(headings, rows, empty) {
  if (!rows.length) return h("p.empty", empty);
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  const line = (row) =>
    Array.isArray(row)
      ? h(
          "tr",
          row.map((cell) => h("td", cell)),
        )
      : row;
  return h("div.scroll", { tabindex: 0 }, h("table", head, h("tbody", rows.map(line))));
}

export const facts = (pairs) =>
  h(
    "dl",
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);

/** Call `step` again and again, until `signal` says that the page is gone. */
export async function repeat(signal, milliseconds, step) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal.aborted) return;
    if (!document.hidden) await step().catch(() => {});
  }
}

export const refresh = () => dispatchEvent(new Event("hashchange"));
