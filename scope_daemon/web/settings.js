// The laboratory's settings.
import { call, get, state } from "./api.js";
import { card, h, toast } from "./dom.js";
import { changing, decimal, form, input, number, select, textarea } from "./forms.js";
import { refresh } from "./life.js";
import { count, SETTINGS } from "./words.js";

const RETENTION = {
  undecided: "Not chosen: keep all",
  keep_everything: "Keep everything",
  drop_frames_when_short: "Drop old frames if short",
};
const SECOND_READER = { none: "On no slide", positives: "On positives", all: "On all slides" };

function sender(line) {
  const [application, ...rest] = line.split("|").map((part) => part.trim());
  return { application, address: rest.pop(), facility: rest.join("|") || undefined };
}

/** The settings that are lists, with how one item is written on a line and read from it. */
const LISTS = {
  hl7_senders: [(s) => [s.application, s.facility, s.address].join(" | "), sender],
  order_codes: [String, (line) => line.trim()],
};
const convert = (values, one) =>
  Object.fromEntries(
    Object.entries(values).map(([name, value]) => [
      name,
      name in LISTS ? one(value, LISTS[name]) : value,
    ]),
  );
const written = (settings) => convert(settings, (items, [write]) => items.map(write).join("\n"));
const parsed = (values) =>
  convert(values, (text, [, read]) =>
    (text ?? "")
      .split("\n")
      .filter((line) => line.trim())
      .map(read),
  );

export function settings() {
  const now = written(state.instrument.settings);
  const read = async () => (await get("/instrument")).settings;
  async function write(changes, seen) {
    await call("PATCH", "/settings", { ...parsed(changes), seen });
    await refresh();
    toast("The settings are saved.", true);
  }
  const figure = (name, kind = number) =>
    kind(SETTINGS[name], name, { required: true, value: now[name] });
  const lines = (name, help) =>
    textarea(`${SETTINGS[name]}, one a line${help}`, name, {}, now[name]);
  const free = count(Math.round(state.instrument.free_bytes / 1e9));
  return card(
    "Settings",
    form(
      ".stack",
      changing(state.instrument.settings, read, write, written),
      h(
        "div.columns",
        input(SETTINGS.laboratory_name, "laboratory_name", { value: now.laboratory_name }),
        select(SETTINGS.second_reader, "second_reader", SECOND_READER, now.second_reader),
        figure("target_cells"),
        figure("max_fields"),
        figure("enough_cells"),
        figure("severe_percent", decimal),
        select(`${SETTINGS.retention} (${free} GB free)`, "retention", RETENTION, now.retention),
      ),
      h(
        "div.halves",
        lines("hl7_senders", ": MSH-3 | MSH-4 | IP address"),
        lines("order_codes", ""),
      ),
      h("div.row", h("button", "Save the settings")),
    ),
  );
}
