// A scan's white cells: the differential count, and a gallery for each kind.
import { call, get, url } from "./api.js";
import { card, dialog, figureTable, fill, h, image } from "./dom.js";
import { button } from "./forms.js";
import { openField } from "./viewer.js";

const KINDS = {
  blast: "Blast",
  immature_granulocyte: "Immature granulocyte",
  neutrophil: "Neutrophil",
  lymphocyte: "Lymphocyte",
  monocyte: "Monocyte",
  eosinophil: "Eosinophil",
  basophil: "Basophil",
  nucleated_red_cell: "Nucleated red cell",
  other: "Smudge or other",
};
const APART = ["nucleated_red_cell", "other"];

/** For any page that shows a result. It is empty unless the film should be looked at. */
export const blastPrompt = ({ differential }) =>
  differential?.look_for_blasts
    ? h("div.notice", h("p", h("strong", "Look for blasts. "), differential.explanation))
    : null;

function shares(differential) {
  const rows = differential.kinds.map(({ kind, cells, percent, interval_percent }) => [
    KINDS[kind],
    `${cells}`,
    APART.includes(kind) ? `${percent} for each 100` : `${percent}%`,
    `${interval_percent.join(" to ")}${APART.includes(kind) ? "" : "%"}`,
  ]);
  return card(
    `Differential count of ${differential.typed_cells} white cells`,
    blastPrompt({ differential }) ?? h("p", differential.explanation),
    figureTable(
      ["Kind", "Cells", "Share", "95% interval"],
      rows,
      "Too few cells are named for shares.",
    ),
    h(
      "p.hint",
      "The interval covers only the chance of which cells were seen, not the model's mistakes. " +
        "The count is never a diagnosis, and has no part in the malaria result.",
    ),
  );
}

function chooseKind(cell, picture, moveTo) {
  dialog("What kind of cell is this?", "small", (close) => {
    const choice = (label, kind, style) => button(label, () => moveTo(kind).then(close), style);
    return h(
      "div.stack",
      image(picture, "The cell"),
      h(
        "div.row",
        Object.entries(KINDS).map(([kind, label]) =>
          choice(label, kind, kind === (cell.decision ?? cell.kind) ? "primary" : ""),
        ),
      ),
      cell.decision && choice(`Undo the move by ${cell.decided_by}`, null),
    );
  });
}

function caption({ decision, score, field }) {
  if (decision) return "Set by a reviewer";
  return score === null ? `Field ${field + 1}` : `Likeness ${score.toFixed(2)}`;
}

export async function whiteCells(signal, { id }, { follow, again }) {
  const [page, path] = [h("div.stack"), `/scans/${id}`];

  function tile(scan, cell) {
    const picture = url(`${path}/cells/${cell.id}/image`);
    const shown = image(picture, `White cell ${cell.id}: show it in its field`, {
      loading: "lazy",
    });
    const moveTo = (kind) => call("PUT", `${path}/white-cells/${cell.id}`, { kind }).then(again);
    // A picture in colour is one square, and the scale bar must know.
    shown.addEventListener("load", () =>
      box.classList.toggle("colour", shown.naturalWidth === shown.naturalHeight),
    );
    const box = h(
      "div.cell",
      button(shown, () => openField(scan, cell), "picture"),
      h(
        "div",
        h("span", caption(cell)),
        scan.actions.includes("decide") &&
          button("⇄", () => chooseKind(cell, picture, moveTo), "", {
            "aria-label": `Move white cell ${cell.id} to another kind`,
            title: "Move to another kind",
          }),
      ),
    );
    return box;
  }

  async function draw(scan) {
    const [cells, { result }] = await Promise.all([
      get(`${path}/white-cells`),
      get(`${path}/review`),
    ]);
    const gallery = (title, members, hint) =>
      members.length > 0 &&
      card(
        `${title}: ${members.length}`,
        hint && h("p.hint", hint),
        h(
          "div.gallery",
          members.map((cell) => tile(scan, cell)),
        ),
      );
    const of = (kind) => cells.filter((cell) => (cell.decision ?? cell.kind) === kind);
    const unnamed = (why) => of(null).filter((cell) => cell.reason === why);
    fill(
      page,
      result.differential && shares(result.differential),
      h(
        "p.hint",
        cells.length
          ? "Each gallery begins with the highest likeness to a blast. The bar is 5 µm."
          : "No white cell was found.",
      ),
      Object.entries(KINDS).map(([kind, title]) => gallery(title, of(kind))),
      [...new Set(of(null).map((cell) => cell.reason))].map((why) =>
        gallery("Not named", unnamed(why), why ?? "Analyse the scan again to have these named."),
      ),
    );
  }

  await follow(draw);
  return page;
}
