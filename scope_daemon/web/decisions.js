// One person's decisions on a review: sent in order, undone in order, and stopped by another's.
import { get, post } from "./api.js";
import { dialog, fill, h, toast } from "./dom.js";
import { button } from "./forms.js";
import { cellPicture } from "./gallery.js";
import { decisionText } from "./words.js";

/** The cells whose decisions differ, each as `{ id, was, now, by }`. */
function differences(before, after) {
  const [old, fresh] = [before, after].map(({ cells }) => new Map(cells.map((c) => [c.id, c])));
  return [...new Set([...old.keys(), ...fresh.keys()])]
    .map((id) => ({
      id,
      was: old.get(id)?.decision ?? null,
      now: fresh.get(id)?.decision ?? null,
      by: fresh.get(id)?.decided_by,
    }))
    .filter(({ was, now }) => was !== now);
}

export const changedCells = (scan, changes) =>
  h(
    "div.gallery.changes",
    changes.map(({ id, was, now, by }) =>
      h(
        "figure",
        h("span.picture", cellPicture(scan, id, "A changed cell")),
        h(
          "figcaption",
          `${decisionText(was)} → `,
          h("strong", decisionText(now)),
          by && ` (${by})`,
        ),
      ),
    ),
  );

/** `draw` is called after each step, and `interrupted` when another person's change comes in. */
export async function decisions(signal, scan, draw, interrupted) {
  const path = `/scans/${scan.id}/review`;
  const history = [];
  let [queue, stoppedAt, news] = [Promise.resolve(), 0];

  /** Keys that wait their turn were meant for a review that is no more. */
  function stop(before) {
    [stoppedAt, history.length] = [performance.now(), 0];
    interrupted();
    if (!news?.box.open) {
      const list = h("div.stack", { tabindex: -1, autofocus: true });
      const box = dialog("This review was changed elsewhere", "wide", (close) => [
        list,
        button("Go on from here", close, "primary"),
      ]);
      signal.addEventListener("abort", () => box.close());
      news = { box, list, before };
    }
    const changes = differences(news.before, self.view);
    for (const { id } of changes) self.changed.add(id);
    fill(
      news.list,
      h(
        "p",
        "These cells were changed by someone else, or in another window. Keys that you pressed since have done nothing, and a comment that you typed is kept.",
      ),
      changedCells(scan, changes),
    );
  }

  async function catchUp() {
    const before = self.view;
    self.view = await get(path);
    if (!signal.aborted && self.view.editable && differences(before, self.view).length)
      stop(before);
  }

  async function send(part, body) {
    const before = self.view;
    self.view = await post(`${path}/${part}`, { version: before.version, ...body });
    return differences(before, self.view);
  }

  const self = {
    view: await get(path),
    changed: new Set(),

    /** Run `step` after those before it, unless one has failed since it was `asked`, which it gets. */
    inTurn(step, asked = performance.now()) {
      return (queue = queue.then(async () => {
        if (asked < stoppedAt || news?.box.open) return;
        try {
          await step(asked);
        } catch (error) {
          if (error.status === 409) await catchUp().catch(() => {});
          stoppedAt = performance.now();
          if (!news?.box.open) toast(`That was not recorded. ${error.message}`);
          if (error instanceof TypeError) reportError(error);
        }
        draw();
      }));
    },

    /** Take in a change that is not this page's own. */
    async follow(version) {
      await queue;
      if (version > self.view.version) await (queue = queue.then(catchUp).then(draw, () => {}));
    },

    async decide(cells, decision) {
      const changes = await send("decisions", {
        decisions: cells.map(({ id }) => ({ id, decision })),
      });
      if (changes.length) history.push(changes);
    },

    /** Gives the id of the cell, unless it had this decision already. */
    async mark(point) {
      const changes = await send("marks", point);
      if (changes.length) history.push(changes);
      return changes[0]?.id;
    },

    /** Gives the id of the first cell that was put back. */
    async undo() {
      const last = history.at(-1);
      if (!last) return void toast("There is nothing of yours to undo.");
      await send("decisions", { decisions: last.map(({ id, was }) => ({ id, decision: was })) });
      return history.pop()[0].id;
    },
  };
  return self;
}
