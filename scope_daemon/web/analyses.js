// A scan's analyses side by side, and the choice of the one that is reviewed and signed.
import { offer } from "./actions.js";
import { get, post, state } from "./api.js";
import { card, fill, h, table } from "./dom.js";
import { button } from "./forms.js";
import { go, watch } from "./life.js";
import { badge, count, figure, modelName, when } from "./words.js";

export async function analyses(signal, scan) {
  const [path, list] = [`/scans/${scan.id}/analyses`, h("div")];
  const adopt = ({ id }) => post(`${path}/${id}/adopt`).then(() => go(`#/scans/${scan.id}/review`));
  const row = (analysis, n) => [
    `${n + 1}: ${modelName({ name: analysis.result?.model.name, sha256: analysis.model_sha256 })}`,
    analysis.pending
      ? `${analysis.fields_done} of ${scan.progress.fields_recorded} fields so far`
      : (analysis.problem ?? when(analysis.finished_at)),
    analysis.result && [badge(analysis.result.outcome), " ", figure(analysis.result)],
    analysis.result &&
      `${count(analysis.result.review.candidates)} of ${count(analysis.result.red_cells)}`,
    analysis.current
      ? h("strong", "In use")
      : analysis.result &&
        scan.actions.includes("decide") &&
        button(`Use analysis ${n + 1}`, () => adopt(analysis)),
  ];
  const headings = ["Analysis", "Finished", "Outcome", "Candidates", "For the review"];
  await watch(
    signal,
    () => get(path),
    (rows) => fill(list, table(headings, rows.map(row))),
  );
  return card(
    "Analyses",
    h(
      "p.hint",
      `A new analysis uses the microscope's model, ${modelName(state.instrument.model)}. Each analysis keeps its own decisions, and none changes a signed report.`,
    ),
    list,
    offer(scan, "reanalyse"),
  );
}
