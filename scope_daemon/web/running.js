// A scan before its result: confirm the slide, watch the preview, and follow the progress.
import { offer } from "./actions.js";
import { get, post, state, url } from "./api.js";
import { card, facts, fill, h } from "./dom.js";
import { fieldMap } from "./fieldmap.js";
import { ask, barcode, button, form } from "./forms.js";
import { refresh, watch } from "./life.js";
import { count, duration, scanLink } from "./words.js";

const IN_FOCUS_UM = 6; // About half of the defocus that the reconstruction still undoes.

/** What stands in the way of a new scan: another on the stage, or a fault. */
export async function instrumentNotices(signal) {
  const box = h("div.stack");
  const read = () =>
    get("/instrument").then(({ stage_held_by, problems }) => [stage_held_by, problems]);
  await watch(signal, read, ([holder, problems]) =>
    fill(
      box,
      problems.map((text) => h("p.notice.problem", text)),
      holder &&
        h(
          "p.notice",
          h("span", "The stage is in use by ", scanLink(holder.id, holder.specimen_id), "."),
        ),
    ),
  );
  return box;
}

async function preview(signal) {
  const picture = h("img.preview", { alt: "The middle of the camera's view", hidden: true });
  const figure = h("p.focus.live", "Starting the camera…");
  function draw({ problem, frame, defocus_um: away }) {
    if (problem) return fill(figure, problem);
    if (!frame) return;
    Object.assign(picture, { src: url(`/preview/image?frame=${frame}`), hidden: false });
    if (away === null) return fill(figure, "Nothing to focus on");
    const sharp = Math.abs(away) <= IN_FOCUS_UM;
    fill(
      figure,
      h("meter", { min: -15, max: 15, value: away, "aria-label": "Defocus" }),
      h("strong", `${away > 0 ? "+" : ""}${away.toFixed(1)} µm`),
      sharp ? " ✓ in focus" : " out of focus",
      !sharp && !state.instrument.manual_stage && ": the scan will refocus",
    );
  }
  // The slide can be confirmed without a picture, so a camera that fails must not hold the page.
  const read = () => get("/preview").catch(({ message }) => ({ problem: message }));
  await watch(signal, read, draw, 300);
  return card("Live view", h("div.frame", h("div.live", picture)), figure);
}

function confirmSlide(scan, verb) {
  const { order_number, requester, rbc_per_ul } = scan.order;
  return form(
    ".stack",
    (values) => post(`/scans/${scan.id}/${verb}`, values).then(refresh),
    facts([
      ["Order", order_number],
      ["Requested by", requester],
      ["Red cells per µL", rbc_per_ul && count(rbc_per_ul)],
    ]),
    h("p", "Put the slide on the stage. Then read its number off the slide itself."),
    h(
      "div.row",
      barcode("Number on the slide", "specimen_id"),
      h("button.primary", verb === "start" ? "Start the scan" : "Resume the scan"),
    ),
  );
}

function cellCount({ red_cells, target_cells, fields_done, fields_recorded }) {
  const uncounted = fields_recorded - fields_done;
  return [
    `${count(red_cells)} red cells are counted so far`,
    target_cells ? `, of a target of ${count(target_cells)}.` : ".",
    uncounted > 0 && ` Fields still to be counted: ${uncounted}.`,
  ];
}

function progress(scan) {
  const { fields_done, fields_total, seconds_left } = scan.progress;
  return [
    h("progress", {
      max: Math.max(fields_total, 1),
      value: fields_done,
      "aria-label": "Fields analysed",
    }),
    h(
      "p",
      h("strong", `${fields_done} of ${fields_total} fields analysed.`),
      seconds_left > 0 && !scan.prompt && h("span.live", ` About ${duration(seconds_left)} left.`),
    ),
    h("p", cellCount(scan.progress)),
    scan.state === "analysing" &&
      h("p.hint", "The stage is free: you can take the slide off and start the next one."),
  ];
}

/** On a stage that is moved by hand. `latest` gives the scan as it is by now. */
function prompt(scan, latest, again) {
  if (!scan.prompt) return h("p.notice.hold", "Hold still: do not touch the slide or the focus.");
  const answer = (another) => post(`/scans/${scan.id}/next-field`, { another }).then(again);
  const needed = ` A negative needs ${count(state.instrument.settings.enough_cells)}.`;
  const finish = () =>
    ask(
      "Finish with these fields?",
      [cellCount(latest().progress), needed],
      "Finish the scan",
      () => answer(false),
    );
  return h(
    "div.notice",
    h("p", scan.prompt),
    button("Record this field", () => answer(true), "primary"),
    scan.progress.fields_recorded > 0 && button("Finish with these fields", finish),
  );
}

export async function running(signal, first, { follow, again }) {
  const [status, asking, map] = [h("div.stack"), h("div.live", { role: "status" }), h("div")];
  const verb = ["start", "resume"].find((action) => first.actions.includes(action));
  const byHand = state.instrument.manual_stage && first.state === "scanning";
  let [seen, asked, mapped] = [first, null, 0];

  async function update(scan) {
    fill(status, (seen = scan).started_at && progress(scan));
    const question = [scan.prompt, scan.progress.fields_recorded > 0].join();
    if (byHand && question !== asked) {
      fill(
        asking,
        prompt(scan, () => seen, again),
      );
      asking.querySelector("button")?.toggleAttribute("autofocus", true);
      asking.querySelector("button")?.focus({ preventScroll: true });
      asked = question;
    }
    if (scan.progress.fields_done === mapped) return;
    fill(map, card("Fields", fieldMap(scan, await get(`/scans/${scan.id}/fields`))));
    mapped = scan.progress.fields_done;
  }

  const [notices, camera] = await Promise.all([
    first.state !== "scanning" && instrumentNotices(signal),
    (verb || first.state === "scanning") && preview(signal),
    follow(update),
  ]);
  return [
    notices,
    h(
      "div.halves",
      card(
        verb ? "Confirm the slide" : "Progress",
        first.reason && h("p.problem", first.reason),
        verb && confirmSlide(first, verb),
        asking,
        status,
        h("div.row", offer(first, "amend", "import_recording", "reanalyse", "rescan", "cancel")),
      ),
      camera,
    ),
    map,
  ];
}
