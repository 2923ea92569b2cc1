// A field that can be panned and zoomed. Tiles are fetched only for what is in view.
import { get, post, url } from "./api.js";
import { dialog, h, key, toast } from "./dom.js";
import { button } from "./forms.js";
import { shortcuts } from "./keys.js";

const TILES_FROM = 2.4; // screen pixels a micrometre; further out, the overview is enough
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const BOXES = { candidates_um: "#e8590c", marks_um: "#0a8f4a" };

async function markAlone(scan, point) {
  const { review_version: version } = await get(`/scans/${scan.id}`);
  return post(`/scans/${scan.id}/review/marks`, { version, ...point });
}

/** `mark` gets the point under the cross, and tells whether it was recorded. */
export async function openField(
  scan,
  { field, x_um, y_um },
  mark = (point) => markAlone(scan, point),
) {
  const path = `/scans/${scan.id}/fields/${field}`;
  let found = await get(path);
  if (document.querySelector("dialog.viewer") || !location.hash.includes(scan.id)) return;
  const { report, tile_um } = found;
  const markable = scan.actions.includes("decide") && !scan.frames_dropped;
  const view = {
    x: x_um ?? report.width_um / 2,
    y: y_um ?? report.height_um / 2,
    zoom: x_um === undefined ? 0 : 7,
    plane: "amplitude",
  };
  const canvas = h("canvas", {
    tabindex: 0,
    autofocus: true,
    role: "application",
    "aria-label": "The field. Arrow keys move it, and plus and minus zoom.",
  });
  const pen = canvas.getContext("2d");
  const images = new Map();

  function paste(name, x, y, width, height) {
    const onerror = () => setTimeout(() => (images.delete(name), draw()), 3000);
    if (!images.has(name))
      images.set(
        name,
        Object.assign(new Image(), { onload: draw, onerror, src: url(`${path}/${name}`) }),
      );
    const image = images.get(name);
    if (image.naturalWidth)
      pen.drawImage(
        image,
        x,
        y,
        width ?? image.naturalWidth * report.pixel_um,
        height ?? image.naturalHeight * report.pixel_um,
      );
  }

  function tilesAlong(centre, pixels, length) {
    const reach = pixels / 2 / view.zoom;
    const [first, last] = [
      Math.max(centre - reach, 0),
      Math.min(centre + reach, length - 0.01),
    ].map((end) => Math.floor(end / tile_um));
    return Array.from({ length: last - first + 1 }, (_, n) => first + n);
  }

  function overlay(width, height) {
    const bar = [5, 10, 20, 50, 100, 200, 500].find((um) => um * view.zoom > 60) ?? 1000;
    Object.assign(pen, {
      fillStyle: "#fff",
      font: "14px system-ui",
      strokeStyle: "#0b57d0",
      lineWidth: 2,
    });
    pen.fillRect(8, height - 40, bar * view.zoom + 16, 32);
    pen.fillStyle = "#111";
    pen.fillRect(16, height - 17, bar * view.zoom, 4);
    pen.fillText(`${bar} µm`, 16, height - 23);
    pen.beginPath();
    for (const [x, y] of Object.values(MOVES)) {
      pen.moveTo(width / 2 + x * (5 * view.zoom + 4), height / 2 + y * (5 * view.zoom + 4));
      pen.lineTo(width / 2 + x * (5 * view.zoom + 24), height / 2 + y * (5 * view.zoom + 24));
    }
    pen.stroke();
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    Object.assign(canvas, { width, height });
    view.zoom = Math.min(
      Math.max(view.zoom, Math.min(width / report.width_um, height / report.height_um)),
      24,
    );
    view.x = Math.min(Math.max(view.x, 0), report.width_um);
    view.y = Math.min(Math.max(view.y, 0), report.height_um);
    pen.setTransform(
      view.zoom,
      0,
      0,
      view.zoom,
      width / 2 - view.x * view.zoom,
      height / 2 - view.y * view.zoom,
    );
    paste("overview", 0, 0, report.width_um, report.height_um);
    if (view.zoom >= TILES_FROM)
      for (const row of tilesAlong(view.y, height, report.height_um))
        for (const column of tilesAlong(view.x, width, report.width_um))
          paste(`tiles/${view.plane}/${column}/${row}`, column * tile_um, row * tile_um);
    for (const [kind, strokeStyle] of Object.entries(BOXES)) {
      const [margin, line] = kind === "marks_um" ? [2, 3] : [1, 1.5];
      Object.assign(pen, { strokeStyle, lineWidth: line / view.zoom });
      for (const [x, y, wide, tall] of found[kind])
        pen.strokeRect(
          x - wide / 2 - margin,
          y - tall / 2 - margin,
          wide + 2 * margin,
          tall + 2 * margin,
        );
    }
    pen.resetTransform();
    overlay(width, height);
  }

  const change = (changes) => (Object.assign(view, changes), draw());
  const pan = (x, y) => change({ x: view.x + x / view.zoom, y: view.y + y / view.zoom });
  const zoom = (factor) => () => change({ zoom: view.zoom * factor });
  const flip = () =>
    change({
      plane: view.plane === "phase" ? "amplitude" : "phase",
      zoom: Math.max(view.zoom, TILES_FROM),
    });
  const markAs = (decision) => async () => {
    if (!markable) return;
    if (view.zoom < TILES_FROM)
      return toast("Zoom in until you can judge the cell, and then mark it.");
    if (!(await mark({ field, x_um: view.x, y_um: view.y, decision }))) return;
    found = await get(path);
    draw();
    toast("The cell is marked, and is in the gallery.", true);
  };
  const marks = [
    button(["Mark a parasite ", key("M")], markAs("confirmed"), "primary"),
    button(["Mark a gametocyte ", key("G")], markAs("gametocyte")),
  ];
  let from;
  canvas.onpointerdown = (event) => (
    canvas.setPointerCapture(event.pointerId),
    (from = { x: event.x, y: event.y, dragged: 0 })
  );
  canvas.onpointermove = ({ x, y }) => {
    if (!from) return;
    pan(from.x - x, from.y - y);
    from = { x, y, dragged: from.dragged + Math.hypot(from.x - x, from.y - y) };
  };
  let dragged;
  canvas.onpointerup = () => ([dragged, from] = [from?.dragged, null]);
  // A click and not the pointer's release, so that a double click centres once.
  canvas.onclick = ({ offsetX, offsetY }) =>
    dragged < 4 && pan(offsetX - canvas.width / 2, offsetY - canvas.height / 2);
  canvas.onpointercancel = () => (from = null);
  canvas.onwheel = (event) => (event.preventDefault(), zoom(2 ** (-event.deltaY / 400))());

  dialog(`Field ${field + 1}`, "viewer", () => [
    canvas,
    h(
      "div.row",
      button(["Zoom in ", key("+")], zoom(1.5), "repeats"),
      button(["Zoom out ", key("−")], zoom(1 / 1.5), "repeats"),
      button(["Colour or phase ", key("P")], flip, "repeats"),
      h("span.gap"),
      markable && marks,
    ),
    h(
      "p.hint",
      scan.frames_dropped
        ? "The frames were dropped: only parts viewed before are sharp, and no cell can be marked."
        : "Thin orange boxes are candidates, and thick green ones are marks. Click a cell to centre it.",
    ),
  ]);
  const move = (steps) => (event) =>
    pan(...steps.map((step) => step * (event.shiftKey ? 200 : 25)));
  shortcuts(canvas, {
    ...Object.fromEntries(
      Object.entries(MOVES).map(([name, steps]) => [name.toLowerCase(), move(steps)]),
    ),
    "+": zoom(1.5),
    "=": zoom(1.5),
    "-": zoom(1 / 1.5),
    p: flip,
    m: () => marks[0].click(),
    g: () => marks[1].click(),
  });
  new ResizeObserver(draw).observe(canvas);
}
