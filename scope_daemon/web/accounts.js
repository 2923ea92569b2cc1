// Accounts and their tokens.
import { call, get, post, state } from "./api.js";
import { card, dialog, h, table } from "./dom.js";
import { ask, button, changing, form, input, select } from "./forms.js";
import { refresh } from "./life.js";
import { newPassword } from "./session.js";
import { when } from "./words.js";

const ROLES = {
  technician: "Technician",
  reviewer: "Reviewer",
  administrator: "Administrator",
  lis: "LIS",
};

const change = (name, values) =>
  call("PATCH", `/accounts/${encodeURIComponent(name)}`, values).then(refresh);

function edit(account) {
  const { name } = account;
  const read = async () => (await get("/accounts")).find((other) => other.name === name);
  dialog(`Change ${name}`, "small", () =>
    form(
      ".stack",
      changing(account, read, (values, seen) => change(name, { ...values, seen })),
      select("Role", "role", ROLES, account.role, { autofocus: true }),
      newPassword("New password", { placeholder: "unchanged" }),
      h("button.primary", "Save"),
    ),
  );
}

export function accounts(rows) {
  function row(account) {
    const { name, role, disabled } = account;
    const verb = disabled ? "Enable" : "Disable";
    const toggle = () => change(name, { disabled: !disabled });
    const disable = () =>
      ask(
        `Disable ${name}?`,
        "Its sign-ins end, and its tokens stop working.",
        "Disable the account",
        toggle,
      );
    return [
      name,
      `${ROLES[role]}${disabled ? ", disabled" : ""}`,
      h(
        "div.row",
        button("Change", () => edit(account), "", { "aria-label": `Change ${name}` }),
        name !== state.me.name &&
          button(verb, disabled ? toggle : disable, "", { "aria-label": `${verb} ${name}` }),
      ),
    ];
  }
  return card(
    "Accounts",
    table(["Name", "Role", "Actions"], rows.map(row)),
    form(
      ".row",
      (values) => post("/accounts", values).then(refresh),
      input("Name", "name", { required: true, autocapitalize: "off" }),
      select("Role", "role", ROLES),
      newPassword("Password"),
      h("button", "Add the account"),
    ),
  );
}

export function tokens(rows, people) {
  async function issue(values) {
    const { token } = await post("/tokens", values);
    dialog("The new token", "small", () => [
      h("p", "Copy it now. It is not shown again."),
      h("code", token),
    ]);
    await refresh();
  }
  const revoke = ({ id, label }) =>
    ask(
      `Revoke “${label}”?`,
      "Whatever uses this token will stop working.",
      "Revoke the token",
      () => call("DELETE", `/tokens/${id}`).then(refresh),
    );
  const row = (token) => [
    token.label,
    token.account,
    when(token.created_at),
    button("Revoke", () => revoke(token), "", { "aria-label": `Revoke ${token.label}` }),
  ];
  const choices = people
    .filter(({ disabled }) => !disabled)
    .map(({ name, role }) => [name, `${name} (${ROLES[role]})`]);
  return card(
    "Tokens",
    table(["Label", "Account", "Issued", "Action"], rows.map(row), "No tokens."),
    form(
      ".row",
      issue,
      input("Label", "label", { required: true }),
      select("Acts as", "account", new Map([["", "Choose an account"], ...choices]), "", {
        required: true,
      }),
      h("button", "Issue a token"),
    ),
    h(
      "p.hint",
      "A token can do all that its account can. Give a LIS an account with the role LIS.",
    ),
  );
}
