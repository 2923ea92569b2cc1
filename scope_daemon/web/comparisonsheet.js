// A method comparison as it is printed.
import { state } from "./api.js";
import { chart, decades } from "./chart.js";
import { facts, figureTable, h } from "./dom.js";
import { percent, modelName, perUl, scanLink, share, when } from "./words.js";

export const CRITERIA = {
  min_positives: ["Positives by the reference", ""],
  min_negatives: ["Negatives by the reference", ""],
  min_sensitivity_percent: ["Sensitivity", "%"],
  min_specificity_percent: ["Specificity", "%"],
  min_kappa: ["Cohen's kappa", ""],
  min_close_percent: ["Counts within 25%", "%"],
  max_variation_percent: ["Repeatability (CV)", "%"],
  max_unanswered_percent: ["Invalid or inconclusive", "%"],
};
const two = (value) => value.toFixed(2);
const withInterval = (found, write) =>
  found && `${write(found.value)} (${write(found.low)} to ${write(found.high)})`;

export function referenceText({ reference: { detected, parasitemia_percent, parasites_per_ul } }) {
  if (parasitemia_percent) return percent(parasitemia_percent);
  return parasites_per_ul ? perUl(parasites_per_ul) : detected ? "Detected" : "Not detected";
}

export function resultText({ answers: [first], left_out }) {
  if (!first) return left_out;
  const words = { true: "Detected", false: "Not detected", null: "No answer" }[first.detected];
  return scanLink(first.scan_id, first.percent ? percent(first.percent) : words);
}

function measures(found) {
  const { true_positive, false_positive, false_negative, true_negative } = found.table;
  const measured = {
    min_positives: `${true_positive + false_negative}: ${true_positive} found, ${false_negative} missed`,
    min_negatives: `${true_negative + false_positive}: ${true_negative} agreed, ${false_positive} called positive`,
    min_sensitivity_percent: withInterval(found.sensitivity, share),
    min_specificity_percent: withInterval(found.specificity, share),
    min_kappa: withInterval(found.kappa, two),
    min_close_percent: found.close && `${withInterval(found.close, share)} of ${found.counted}`,
    max_variation_percent: found.variation !== null && share(found.variation),
    max_unanswered_percent: String(found.unanswered),
  };
  const row = ([key, [title, unit]]) => {
    const check = found.checks.find(({ criterion }) => criterion === key);
    return [
      title,
      measured[key] || "Not measured",
      check ? `${key.startsWith("min") ? "≥" : "≤"} ${check.limit}${unit}` : "None",
      check && (check.met ? "✓ Met" : h("span.problem", "× Not met")),
    ];
  };
  const headings = ["Measure", "Found (95% interval)", "Criterion", "Verdict"];
  return figureTable(headings, Object.entries(CRITERIA).map(row));
}

function blandAltman({ slides, ratios }) {
  if (!ratios) return h("p.hint", "The Bland-Altman plot needs three slides with both counts.");
  const points = slides
    .filter(({ answers, reference_percent }) => answers[0]?.percent && reference_percent)
    .map(({ answers: [{ percent: ours }], reference_percent: theirs, reference, discrepancy }) => ({
      x: Math.sqrt(ours * theirs),
      y: ours / theirs,
      bad: discrepancy,
      title: reference.specimen_id,
    }));
  const powers = decades(points.map(({ x }) => x));
  const furthest = [...points.map(({ y }) => y), ...ratios.limits].map((y) => Math.max(y, 1 / y));
  const reach = Math.ceil(1.1 * Math.max(...furthest));
  const limit = (y) => ({ y, text: `Limit ${two(y)}` });
  return h(
    "figure",
    chart("Bland-Altman plot", {
      height: 210,
      x: {
        from: powers[0],
        to: powers.at(-1),
        log: true,
        ticks: powers.map((at) => [at, percent(at)]),
        title: "Geometric mean of the two counts",
      },
      y: {
        from: 1 / reach,
        to: reach,
        log: true,
        ticks: [1 / reach, 1, reach].map((at) => [at, `× ${two(at)}`]),
      },
      levels: [{ y: ratios.bias.value, kind: "range" }, ...ratios.limits.map(limit)],
      points,
    }),
    h(
      "figcaption",
      `Bland-Altman plot of this instrument's count over the reference's. The mean ratio is ${withInterval(ratios.bias, two)}. A square is a count that is not within 25%.`,
    ),
  );
}

function listed(title, slides) {
  const line = (slide) =>
    h(
      "li",
      `${slide.reference.specimen_id}: `,
      resultText(slide),
      slide.discrepancy && ` against ${referenceText(slide)}. ${slide.discrepancy}`,
    );
  return [h("h3", `${title}: ${slides.length || "none"}`), h("ul", slides.map(line))];
}

export function comparisonSheet({ id, plan, evaluation: found, ...about }) {
  const leftOut = found.slides.filter((slide) => slide.left_out);
  return h(
    "article.sheet.comparison",
    h(
      "header",
      h("div.bar", h("h2", "Method comparison"), state.instrument.settings.laboratory_name),
      h("p", plan.name),
    ),
    h(
      "div.body",
      about.simulated && h("p.stamp", "Simulated slides: this says nothing of a real instrument."),
      facts([
        ["Reference method", plan.reference_method],
        ["Begun", `${when(about.created_at)} by ${about.created_by}`],
        [
          about.cited_at ? "Cited by a validation" : "As it stood",
          when(about.cited_at ?? Date.now()),
        ],
        [
          "Specimens",
          `${found.slides.length - leftOut.length} compared, ${found.repeated} repeated (${found.repeated_alike} with the same outcome)`,
        ],
      ]),
      h("p.verdict", found.accepted ? "The criteria are met" : "The criteria are not met"),
      measures(found),
      blandAltman(found),
      listed(
        "Discrepant slides",
        found.slides.filter((slide) => slide.discrepancy),
      ),
      leftOut.length > 0 && listed("Left out, which keeps the criteria from being met", leftOut),
      h(
        "p.hint",
        `Each specimen counts by its first signed scan, as reviewed, without any film read by eye. Model ${modelName({ sha256: about.model_sha256 })}, comparison ${id}.`,
      ),
    ),
  );
}
