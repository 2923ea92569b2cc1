// The laboratory head's pages, under one entry of the menu.
import { comparisons } from "./comparisons.js";
import { controls } from "./controls.js";
import { h, links } from "./dom.js";
import { months } from "./months.js";

const TABS = {
  controls: ["Controls", controls],
  comparisons: ["Validation", comparisons],
  months: ["Monthly figures", months],
};

export async function quality(signal, tab, part) {
  if (!Object.hasOwn(TABS, tab)) tab = "controls";
  const tabs = links("#/quality", Object.entries(TABS), tab);
  return [
    h("div.heading", h("h1.gap", "Quality"), h("nav.tabs", { "aria-label": "Quality" }, tabs)),
    await TABS[tab][1](signal, part),
  ];
}
