// The part of the sign-off form for what was seen at an ordinary microscope.
import { wrongField } from "./api.js";
import { h } from "./dom.js";
import { input, number, select, tick } from "./forms.js";

const FILMS = { thin_film: "Thin film", thick_film: "Thick film" };
const SEEN = { "": "Not read", true: "Seen", false: "None seen" };
const AGAINST = { red_cells: "Red cells", white_cells: "White cells" };
const RAPID_TESTS = {
  "": "Not done",
  negative: "Negative",
  falciparum: "Positive: P. falciparum",
  other_species: "Positive: another species",
  falciparum_or_mixed: "Positive: P. falciparum, alone or mixed",
  invalid: "Invalid",
};
const SOURCES = { "": "The scan, or else a film", scan: "The scan", ...FILMS };

function film(name, before) {
  const against = before?.white_cells || name === "thick_film" ? "white_cells" : "red_cells";
  const choices = name === "thick_film" ? { white_cells: AGAINST.white_cells } : AGAINST;
  return h(
    "fieldset.film",
    h("legend", FILMS[name]),
    select("Plasmodium", `${name}.seen`, SEEN, String(before?.seen)),
    number("Parasites counted", `${name}.parasites`, { value: before?.parasites }),
    number("Cells examined", `${name}.cells`, { value: before?.[against] }),
    select("Which cells", `${name}.against`, choices, against),
  );
}

/** `before` is the `by_eye` of an earlier signature, if there is one. */
export const byEyeFields = (before) =>
  h(
    "details",
    { open: Boolean(before) },
    h("summary", "Read by eye, other organisms, rapid test"),
    h(
      "div.stack",
      Object.keys(FILMS).map((name) => film(name, before?.[name])),
      h(
        "div.columns",
        number("The patient's white cells per µL", "wbc_per_ul", {
          placeholder: "8000 assumed",
          value: before?.wbc_per_ul,
        }),
        select("Count to report", "figures_from", SOURCES, before?.figures_from),
        input("Organism other than Plasmodium", "other_organism", {
          value: before?.other_organism,
        }),
        select("Rapid test", "rapid_test", RAPID_TESTS, before?.rapid_test),
      ),
      tick("Malaria pigment seen", "pigment", { checked: before?.pigment }),
    ),
  );

/** For each film that the form says was read, whether it showed Plasmodium. */
export const filmsRead = ({ elements }) =>
  Object.keys(FILMS)
    .map((name) => elements[`${name}.seen`]?.value)
    .filter(Boolean)
    .map((seen) => seen === "true");

/** The form's values, with this part's gathered under `by_eye`. */
export function withByEye({
  wbc_per_ul,
  figures_from,
  other_organism,
  rapid_test,
  pigment,
  ...rest
}) {
  const reading = { wbc_per_ul, figures_from, other_organism, rapid_test, pigment };
  for (const name of Object.keys(FILMS)) {
    const [seen, parasites, cells, against] = ["seen", "parasites", "cells", "against"].map(
      (part) => rest[`${name}.${part}`],
    );
    if (seen) reading[name] = { seen: seen === "true", parasites, [against]: cells };
    else if ((parasites ?? cells) !== undefined)
      throw wrongField(`${name}.seen`, "There is a count, so say whether Plasmodium was seen.");
  }
  const others = Object.entries(rest).filter(([name]) => !name.includes("."));
  const anything = Object.values(reading).some(Boolean);
  return { ...Object.fromEntries(others), by_eye: anything ? reading : undefined };
}
