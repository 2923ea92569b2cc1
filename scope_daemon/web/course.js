// A patient's results by the time of collection.
import { get } from "./api.js";
import { chart, decades } from "./chart.js";
import { card, figureTable, h } from "./dom.js";
import { outcomeText, percent, scanLink, when } from "./words.js";

const HOUR = 3_600_000;

function plot({ points, rise }) {
  const hours = (point) => (new Date(point.at) - new Date(points[0].at)) / HOUR;
  const counted = points.filter((point) => point.percent !== null);
  const ends = counted.flatMap((p) =>
    p.percent ? [p.percent, ...(p.interval_percent ?? [])] : [],
  );
  if (counted.length < 2 || !ends.length) return null;
  const powers = decades(ends.filter(Boolean));
  // A logarithmic axis has no zero, so negatives get a line of their own under it.
  const none = powers[0] / 5;
  const span = Math.max(hours(points.at(-1)), 24);
  const step = 24 * Math.ceil(span / 24 / 8);
  const days = Array.from({ length: Math.floor(span / step) + 1 }, (_, n) => n * step);
  return chart("Parasitemia by the time of collection", {
    height: 190,
    joined: true,
    x: {
      from: -span / 25,
      to: span * 1.04,
      ticks: days.map((at) => [at, String(at / 24)]),
      title: "Days since the first specimen",
    },
    y: {
      from: none,
      to: powers.at(-1),
      log: true,
      ticks: [[none, "None seen"], ...powers.map((at) => [at, percent(at)])],
    },
    points: counted.map((point) => ({
      x: hours(point),
      y: point.percent || none,
      low: point.interval_percent?.[0] || none,
      high: point.percent && point.interval_percent?.[1],
      bad: rise && point === points.at(-1),
      title: `${point.specimen_id}: ${percent(point.percent)}`,
    })),
  });
}

const row = (point) => [
  scanLink(point.scan_id, point.specimen_id),
  [when(point.at), !point.collected && h("small", " (scanned)")],
  [
    point.percent ? percent(point.percent) : outcomeText(point),
    point.gametocytes && ", gametocytes",
  ],
];

export const courseOf = (found) =>
  h(
    "div.course",
    plot(found),
    figureTable(["Specimen", "Collected", "Result"], found.points.map(row)),
  );

export async function course(signal, scan) {
  const found = await get(`/scans/${scan.id}/course`);
  if (!(found?.points.length > 1))
    return card("Course", h("p.empty", "No other signed result belongs with this one."));
  return card(
    "Course",
    found.rise && h("p.stamp", `▲ ${found.rise}`),
    found.change && h("p", `The latest result: ${found.change}`),
    courseOf(found),
  );
}
