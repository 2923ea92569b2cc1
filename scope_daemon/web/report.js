// A report as it is printed: the latest, or any earlier signed version.
import { offer } from "./actions.js";
import { get, post } from "./api.js";
import { courseOf } from "./course.js";
import { card, facts, fill, h, toast } from "./dom.js";
import { button } from "./forms.js";
import { cellPicture } from "./gallery.js";
import { refresh, watch } from "./life.js";
import { telling, toldText } from "./told.js";
import {
  count,
  deliveryText,
  figure,
  findings,
  interval,
  modelName,
  outcomeText,
  patient,
  perUl,
  speciesText,
  when,
} from "./words.js";

const STATUS = {
  preliminary: "Preliminary: not signed",
  final: "Final",
  corrected: "Corrected",
  voided: "Voided",
};

function figures({ review, statements = [], ...result }) {
  const decided = [
    `${review.confirmed} confirmed`,
    review.gametocytes && `${review.gametocytes} gametocytes`,
    review.unsure && `${review.unsure} unsure`,
    `${review.rejected} rejected`,
  ];
  const species = speciesText(...result.species) || "Not determined";
  return facts([
    ["Parasitemia", figure(result) && `${figure(result)} (95% interval ${interval(result)})`],
    ["Parasite density", result.outcome === "detected" && perUl(result.parasites_per_ul)],
    ["Species", result.outcome === "detected" && species],
    [
      "Stages",
      [...result.stages, ...(result.gametocytes ? ["gametocytes (not counted)"] : [])].join(", "),
    ],
    // Who was told is listed as it stands now, at the foot.
    ...statements.filter(({ key }) => key !== "told").map(({ title, text }) => [title, text]),
    [
      result.sources?.scan ? "Red cells scanned" : "Red cells examined",
      `${count(result.red_cells)} in ${result.fields_counted} field${result.fields_counted === 1 ? "" : "s"}`,
    ],
    ["Detection limit", perUl(result.detection_limit_per_ul)],
    [
      "Red-cell count",
      `${perUl(result.rbc_per_ul)}${result.rbc_per_ul_assumed ? ", assumed" : ""}`,
    ],
    [
      "Review",
      `${decided.filter(Boolean).join(", ")}. The model flagged ${count(review.candidates)}.`,
    ],
  ]);
}

/** All that keeps a sheet from being taken for a patient's current result. */
function warnings(scan, result) {
  const later = result.version < scan.report_version;
  return [
    later &&
      (scan.status === "voided"
        ? "This result has since been voided. Disregard it."
        : `Superseded: version ${scan.report_version} replaces this report.`),
    scan.replaced_by && "Replaced: a later scan of this specimen takes the place of this one.",
    !later && scan.correcting && "A correction of this report is being prepared.",
    result.order.control && `Control slide (${result.order.control}): this is no patient's result.`,
    !later && scan.judgement?.verdict === "failed" && `This control failed. ${scan.judgement.why}`,
    result.simulated && "Simulated slide: this is no patient's result.",
    result.research_use_only &&
      "For research use only: the laboratory has not validated this model.",
  ].filter(Boolean);
}

function sheet(scan, result, notifications) {
  const { order } = result;
  const [voided, stamps] = [result.status === "voided", warnings(scan, result)];
  const pictures = result.best_cells.map((id) =>
    h("span.picture.pair", cellPicture(scan, id, "A confirmed cell")),
  );
  return h(
    "article.sheet",
    h(
      "header",
      result.laboratory && h("strong", result.laboratory),
      h(
        "div.bar",
        h("h2", "Malaria thin film"),
        h(
          "strong",
          STATUS[result.status],
          result.version > 1 && `, version ${result.version}`,
          (result.version < scan.report_version || scan.replaced_by) && " (no longer stands)",
        ),
      ),
      h("p", `Specimen ${result.specimen_id}`, patient(order) && ` · Patient ${patient(order)}`),
    ),
    h(
      "div.body",
      h(
        "p.stamp.if-offline",
        "The microscope does not answer, so this report may have been changed or voided since.",
      ),
      stamps.length > 0 &&
        h(
          "div.stamp",
          stamps.map((text) => h("p", text)),
        ),
      facts([
        ["Order", order.order_number],
        ["Visit", order.visit],
        ["Requested by", order.requester],
        ["Collected", when(order.collected_at)],
        ["Scanned", `${when(result.scanned_at)} by ${result.operator}`],
      ]),
      h(
        "p.verdict",
        voided ? "Voided: disregard this result" : outcomeText(result),
        !voided && result.severe && h("span.stamp", "▲ Severe parasitemia"),
        !voided && result.by_eye?.other_organism && h("span.stamp", "Another organism was seen"),
      ),
      !voided && [
        h("p", result.explanation),
        figures(result),
        findings(result),
        result.course && [h("h3", "The patient's course"), courseOf(result.course)],
        pictures.length > 0 &&
          h(
            "figure",
            h("div.best", pictures),
            h("figcaption", "Confirmed cells, each beside its phase. The bar is 5 µm."),
          ),
      ],
      facts([
        ["Comment", !voided && result.comment],
        ["Reason", result.reason],
        ["Told", toldText(notifications)],
        [
          voided ? "Voided" : "Signed",
          result.signed_by && `${when(result.issued_at)} by ${result.signed_by}`,
        ],
      ]),
      h(
        "p.hint",
        `${result.method} ${result.software}, model ${modelName(result.model)}, scan ${scan.id}.`,
      ),
    ),
  );
}

const differs = (now, scan) => JSON.stringify(now) !== JSON.stringify(scan);

/** The page asks every second whether the report still stands, and this asks once more. */
async function printChecked(scan) {
  if (!differs(await get(`/scans/${scan.id}`), scan)) return print();
  await refresh();
  toast("This report has just been changed. Look at it before you print it.");
}

async function delivery(signal, scan) {
  const [path, box] = [`/scans/${scan.id}`, h("div")];
  const draw = ({ deliveries, unsent }) =>
    fill(
      box,
      (deliveries.length > 0 || unsent) &&
        card(
          "Delivery",
          deliveries.length > 0 &&
            h(
              "ul",
              deliveries.map((row) => h("li", `${row.destination}: `, deliveryText(row))),
            ),
          unsent && [h("p", unsent), button("Send it now", () => post(`${path}/send`).then(again))],
        ),
    );
  const again = await watch(signal, () => get(`${path}/delivery`), draw, 3000);
  return box;
}

export async function report(signal, scan, { follow, part }) {
  const [latest, versions, notifications, sent] = await Promise.all([
    get(`/scans/${scan.id}/result`),
    get(`/scans/${scan.id}/reports`),
    get(`/scans/${scan.id}/notifications`),
    scan.report_version > 0 && delivery(signal, scan),
  ]);
  follow((now) => differs(now, scan) && void refresh());
  const printing = button("Print", () => printChecked(scan), "primary");
  function onPrintKey(event) {
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "p") return;
    event.preventDefault();
    printing.click();
  }
  addEventListener("keydown", onPrintKey, { signal });
  const result = versions.find(({ version }) => String(version) === part) ?? latest;
  const line = (one) =>
    h(
      "li",
      h(
        "a",
        {
          href: `#/scans/${scan.id}/report/${one.version}`,
          "aria-current": one.version === result.version && "page",
        },
        STATUS[one.status],
        one.status !== "voided" && [`: ${outcomeText(one)}`, figure(one) && `, ${figure(one)}`],
      ),
      h("p.hint", `${when(one.issued_at)} by ${one.signed_by}`),
    );
  return h(
    "div.review",
    sheet(scan, result, notifications),
    h(
      "div.stack.unprinted",
      card(
        null,
        h(
          "div.stack",
          printing,
          scan.actions.includes("decide") &&
            h("a.button", { href: `#/scans/${scan.id}/review` }, "Review and sign"),
          offer(scan, "open_correction", "rescan", "void"),
        ),
      ),
      !scan.order.control && telling(scan, notifications),
      versions.length > 0 && card("Versions", h("ol", versions.map(line))),
      sent,
    ),
  );
}
