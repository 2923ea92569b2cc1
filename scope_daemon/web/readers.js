// Two readings of a slide side by side, and their settlement.
import { openScan } from "./actions.js";
import { call, get, post, state } from "./api.js";
import { card, facts, figureTable, h } from "./dom.js";
import { ask, button, form, kept, select, textarea } from "./forms.js";
import { cellPicture } from "./gallery.js";
import { refresh } from "./life.js";
import { OUTCOMES, signOff } from "./signoff.js";
import { DECISIONS, decisionText, percent, perUl, speciesText, when } from "./words.js";

const NOTICES = {
  second_reader: "The slide waits for its second reader. The first one's decisions are hidden.",
  settling: "The two readers differ, and that must be settled before signing.",
};

export const readersNotice = (scan) =>
  scan.reading in NOTICES &&
  scan.status !== "voided" &&
  !scan.replaced_by &&
  h("p.notice.unprinted", NOTICES[scan.reading]);

function waiting(scan, { first_by }) {
  const takeBack = () =>
    ask(
      "Take your reading back?",
      "Your decisions return to the gallery, in place of any that a second reader has made.",
      "Take it back",
      () => call("DELETE", `/scans/${scan.id}/readings`).then(() => openScan(scan, "review")),
    );
  return card(
    "Readers",
    h("p", `${first_by} has finished the first reading. Another reviewer now reviews the slide.`),
    first_by === state.me.name && button("Take my reading back", takeBack),
  );
}

function conclusions({ first, second, differing_conclusions: differing }) {
  const row = (name, title, read) => ({
    kind: differing.includes(name) ? "urgent" : "",
    cells: [
      [title, differing.includes(name) && h("strong", " (differs)")],
      ...[first, second].map((reading) => read({ ...reading.signature, ...reading }) || "–"),
    ],
  });
  const amount = ({ parasitemia_percent: share, parasites_per_ul: density }) =>
    share ? percent(share) : density && perUl(density);
  return figureTable(
    ["Finding", `First: ${first.by}`, `Second: ${second.by}`],
    [
      row("outcome", "Outcome", ({ outcome }) => OUTCOMES[outcome]),
      row("species", "Species", ({ species }) => speciesText(...species)),
      row("count", "Count", amount),
      row("severity", "Severe", ({ severe }) => (severe ? "Yes" : "No")),
      row("other organism", "Other organism", ({ by_eye }) => by_eye?.other_organism),
      row("comment", "Comment", ({ comment }) => comment),
      row("at", "Finished", ({ at }) => when(at)),
    ],
  );
}

/** `last` gives what stands under each cell's two decisions. */
const cells = (scan, { first, second, differing_cells }, last) =>
  h(
    "div.gallery.disputed",
    differing_cells.map((id) =>
      h(
        "figure",
        h("span.picture.pair", cellPicture(scan, id, `Cell ${id}`)),
        facts([first, second].map(({ by, decisions }) => [by, decisionText(decisions[id])])),
        last(id),
      ),
    ),
  );

function settling(scan, readings) {
  const send = ({ note, ...chosen }) =>
    post(`/scans/${scan.id}/readings/settlement`, {
      version: readings.version,
      note,
      decisions: Object.entries(chosen).map(([id, decision]) => ({ id: Number(id), decision })),
    }).then(refresh);
  const choice = (id) =>
    select(`Cell ${id} is`, `${id}`, { "": "", ...DECISIONS }, "", { required: true });
  return kept(
    `settle ${scan.id}`,
    form(
      ".stack",
      send,
      cells(scan, readings, choice),
      textarea("How it was settled, and with whom", "note", { required: true }),
      h("div.row", h("button.primary", "Settle")),
    ),
  );
}

function settled(scan, readings) {
  const { settlement, covers_review } = readings;
  const sign = async () => signOff(scan, await get(`/scans/${scan.id}/review`), refresh);
  const last = (id) =>
    settlement && h("strong", `Settled: ${decisionText(settlement.decisions[id])}`);
  return [
    cells(scan, readings, last),
    settlement?.note
      ? h("p", `Settled by ${settlement.by}, ${when(settlement.at)}: ${settlement.note}`)
      : settlement && h("p", "✓ The readers agree."),
    settlement && !covers_review && h("p.notice", "The decisions have been changed since."),
    scan.actions.includes("decide") && button("Sign off", sign, "primary", { autofocus: true }),
  ];
}

export async function readers(signal, scan, { follow }) {
  follow(({ review_version }) => review_version !== scan.review_version && void refresh());
  const readings = await get(`/scans/${scan.id}/readings`);
  if (!readings.second) return waiting(scan, readings);
  const rest = scan.actions.includes("settle") ? settling : settled;
  return card("Readers", conclusions(readings), rest(scan, readings));
}
