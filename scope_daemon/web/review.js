// The gallery, decided by keyboard a cell or a page at a time.
import { offer } from "./actions.js";
import { decisions } from "./decisions.js";
import { card, facts, fill, h, key, toast } from "./dom.js";
import { button } from "./forms.js";
import { gallery } from "./gallery.js";
import { shortcuts } from "./keys.js";
import { correctionNotice, signOff } from "./signoff.js";
import { openField } from "./viewer.js";
import { badge, count, figure, findings, interval, perUl, severity } from "./words.js";

const PAGE = 25;
const GROUPS = {
  top: "Best-scored cells",
  sample: "Random sample of the other candidates",
  other: "Marked in the field",
  marked: "Marked in the field",
};

function paginate(cells) {
  const pages = [];
  for (const cell of cells) {
    const last = pages.at(-1);
    if (last && last.length < PAGE && GROUPS[last[0].lot] === GROUPS[cell.lot]) last.push(cell);
    else pages.push([cell]);
  }
  return pages;
}

function verdict(result) {
  const { required, decided, enough } = result.review;
  return [
    h("div.row", badge(result.outcome), severity(result)),
    figure(result) && h("p.figure", figure(result), h("small", " parasitemia")),
    h("p", result.explanation),
    required > 0 && [
      h("progress", { max: required, value: decided, "aria-label": "Cells reviewed" }),
      h(
        "p",
        enough ? h("strong", "✓ The review is finished.") : `${decided} of ${required} reviewed`,
      ),
    ],
  ];
}

const counts = ({ review, ...result }) => [
  findings(result),
  facts([
    ["95% interval", interval(result)],
    ["Density", figure(result) && perUl(result.parasites_per_ul)],
    ["Red cells", count(result.red_cells)],
    ["Candidates", count(review.candidates)],
    ["Confirmed", review.confirmed],
    ["Gametocytes", review.gametocytes || null],
    ["Unsure", review.unsure || null],
    ["Rejected", review.rejected],
  ]),
];

export async function review(signal, scan, { follow }) {
  const [notice, heading, outcome, details] = [
    h("div"),
    h("div.row"),
    h("div.stack"),
    h("div.stack"),
  ];
  let signing;
  const work = await decisions(signal, scan, draw, () => signing?.close());
  signal.addEventListener("abort", () => signing?.close());
  const { editable } = work.view;
  const cells = () => work.view.cells;
  const byId = (id) => cells().find((cell) => cell.id === id);
  let chosen = (cells().find((cell) => !cell.decision) ?? cells()[0])?.id;
  // A mark that is taken back leaves the gallery, from its end.
  const current = () => byId(chosen) ?? cells().at(-1);
  const page = () => paginate(cells()).find((some) => some.includes(current())) ?? [];

  /** A step for a key or a button. It may give the id of the cell to go to. */
  const step = (action) => (event) =>
    work.inTurn(async (asked) => {
      // Keys that were typed ahead into the form for signing are not for the cells.
      if (signing?.open) return;
      toast();
      chosen = byId(await action(asked))?.id ?? chosen;
      draw();
      grid.reveal(current());
    }, event?.timeStamp);

  /** Only what was on the screen when the key was pressed is decided. */
  async function rule(wanted, decision, asked) {
    if (!editable) return void toast("Nothing can be decided here now.");
    const seen = wanted.filter((cell) => grid.seen(cell, asked));
    if (seen.length) await work.decide(seen, decision);
    if (seen.length < wanted.length)
      toast(
        `Cells that had not been on the screen stay undecided: ${wanted.length - seen.length}.`,
      );
    if (!seen.length || !decision) return;
    const later = cells().slice(cells().indexOf(byId(seen.at(-1).id)));
    const order = [
      ...page().filter((cell) => later.includes(cell)),
      ...page(),
      ...later,
      ...cells(),
    ];
    return order.find((cell) => !cell.decision)?.id;
  }
  const one = (decision) => step((asked) => rule([current()].filter(Boolean), decision, asked));
  const rest = (decision) =>
    step((asked) =>
      rule(
        page().filter((cell) => !cell.decision),
        decision,
        asked,
      ),
    );
  const decide = (id, decision) =>
    step((asked) => ((chosen = id), rule([byId(id)], decision, asked)))();
  const move = (by) => step(() => cells()[cells().indexOf(current()) + by()]?.id);
  const turn = (by) =>
    step(() => {
      const pages = paginate(cells());
      return pages[pages.findIndex((some) => some.includes(current())) + by]?.[0].id;
    });

  async function mark(point) {
    let marked = false;
    await work.inTurn(async () => {
      await work.mark(point);
      marked = true;
    });
    return marked;
  }
  const look = (id) => step(() => openField(scan, byId(id ?? current().id), mark).then(() => id))();
  const sign = step(async () => {
    if (!editable) return;
    signing = await signOff(scan, work.view, () => work.follow(Infinity));
    if (signal.aborted) signing.close();
  });
  const flip = () => (phase.ariaPressed = String(grid.element.classList.toggle("phase")));

  const grid = gallery(scan, look, editable && decide);
  const phase = button(["Phase ", key("P")], flip, "repeats", { "aria-pressed": "false" });
  const keys = {
    y: one("confirmed"),
    n: one("rejected"),
    g: one("gametocyte"),
    "?": one("unsure"),
    delete: one(null),
    c: rest("confirmed"),
    r: rest("rejected"),
    u: step(work.undo),
    s: sign,
    f: () => current() && look(),
    p: flip,
    "[": turn(-1),
    "]": turn(1),
    pageup: turn(-1),
    pagedown: turn(1),
    arrowleft: move(() => -1),
    arrowright: move(() => 1),
    arrowup: move(() => -grid.columns()),
    arrowdown: move(grid.columns),
  };
  const keyed = (label, name, kind) =>
    button([label, " ", key(name)], keys[name.toLowerCase()], kind);

  function draw() {
    const [pages, shown, { result }] = [paginate(cells()), page(), work.view];
    const number = pages.findIndex((some) => some[0] === shown[0]) + 1;
    const pager = (sign, by, name, disabled) =>
      button(sign, turn(by), "quiet.repeats", { "aria-label": `${name} page`, disabled });
    fill(
      heading,
      h(
        "h2",
        shown.length
          ? GROUPS[shown[0].lot]
          : "The gallery has no cell. The Fields tab shows the film.",
      ),
      shown.length > 0 && [
        h("span.hint.gap", "The bar is 5 µm."),
        phase,
        h(
          "span",
          pager("‹", -1, "Previous", number < 2),
          `Page ${number} of ${pages.length}`,
          pager("›", 1, "Next", number === pages.length),
        ),
      ],
    );
    grid.show(shown, cells().indexOf(shown[0]) + 1, current(), work.changed);
    fill(notice, correctionNotice(scan, work.view));
    const undecidable = result.review.enough && !work.view.suggested;
    fill(
      outcome,
      verdict(result),
      (undecidable || result.outcome === "invalid") && offer(scan, "extend"),
    );
    fill(details, counts(result));
  }

  draw();
  follow(({ review_version }) => work.follow(review_version));
  const closed =
    scan.status === "preliminary"
      ? !scan.replaced_by && "A reviewer decides and signs."
      : `This result is ${scan.status === "voided" ? "voided" : "signed"}, so its decisions are fixed.`;
  const buttons = h(
    "section.card.deciding",
    h(
      "div.actions",
      { role: "group", "aria-label": "The outlined cell" },
      h("span.hint", "The outlined cell"),
      keyed("Parasite", "Y"),
      keyed("No parasite", "N"),
      keyed("Gametocyte", "G"),
      keyed("Unsure", "?"),
    ),
    h(
      "div.actions",
      { role: "group", "aria-label": "The rest of this page" },
      h("span.hint", "The rest of this page"),
      keyed("Confirm rest", "C"),
      keyed("Reject rest", "R"),
      keyed("Undo", "U"),
      button(["Clear cell ", key("Del")], keys.delete),
    ),
  );
  return [
    notice,
    h(
      "div.review",
      shortcuts(h("section.card.cells", heading, grid.element), keys),
      h(
        "div.side",
        editable && cells().length > 0 && buttons,
        card(
          null,
          outcome,
          editable
            ? keyed(scan.correcting ? "Sign the correction" : "Sign off", "S", "primary")
            : [h("p.hint", closed), offer(scan, "open_correction")],
          details,
        ),
      ),
    ),
  ];
}
