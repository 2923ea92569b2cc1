// A double click or tap is one, since its second half would land on whatever the first brought up.
// Controls of the class `repeats` take every click.
import { TYPED_IN } from "./dom.js";

const DOUBLE_TAP = { ms: 400, pixels: 24 };
let lastTap;

function onPress(event) {
  let second = event.detail > 1;
  if (event.pointerType === "touch") {
    second ||=
      event.timeStamp - lastTap?.timeStamp < DOUBLE_TAP.ms &&
      Math.hypot(event.x - lastTap.x, event.y - lastTap.y) < DOUBLE_TAP.pixels &&
      !event.target.matches("input"); // A tap on a label is passed on to its input.
    lastTap = event;
  }
  const selecting = event.type === "mousedown" && event.target.closest("dd, td, p, code, h1");
  if (!second || selecting || event.target.closest(`${TYPED_IN}, select, .repeats`)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

addEventListener("mousedown", onPress, true);
addEventListener("click", onPress, true);
