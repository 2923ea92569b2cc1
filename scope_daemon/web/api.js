// The pages use the same REST API as everyone else. A lost connection and an ended sign-in are
// dealt with here, so that no page has to.

const PATIENCE_MS = 60_000;
const NO_ANSWER = "The microscope does not answer. Try again when the connection is back.";

/** Who is signed in, and the instrument. The shell fills these in before it shows a page. */
export const state = { me: null, instrument: null };
export const may = (...roles) => [...roles, "administrator"].includes(state.me.role);

/** The shell sets these: to show whether the daemon answers, and to get a new sign-in. */
export const connection = { answers() {}, async signIn() {} };

export const url = (path) => `/api/v1${path}`;

/**
 * `status` is 0 without an answer. `errors` has a `{ field, message }` for each wrong field, and
 * `stale` means that someone else has made a change that this page has not seen.
 */
export class Problem extends Error {
  constructor(status, detail, errors = [], stale = false) {
    super(detail);
    Object.assign(this, { status, errors, stale });
  }
}

export const wrongField = (field, message) => new Problem(422, message, [{ field, message }]);

async function request(path, options, patience) {
  const signal = patience && AbortSignal.timeout(patience);
  const response = await fetch(url(path), { ...options, signal }).catch(() => null);
  // A proxy answers 502 or 504 in place of a daemon that is down.
  const answered = response && ![502, 504].includes(response.status);
  connection.answers(answered);
  if (!answered) throw new Problem(0, NO_ANSWER);
  if (response.ok) return response;
  if (response.status === 401 && !(path === "/session" && options.method === "POST")) {
    await connection.signIn();
    // Time has passed, and another slide may be on the stage, so a change is never sent by itself.
    if (options.method !== "GET") throw new Problem(401, "Your sign-in had ended. Try again.");
    return request(path, options, patience);
  }
  const { detail, errors, type } = await response.json().catch(() => ({}));
  // The detail names a request's keys, and the errors are worded for people.
  const words = errors?.map(({ message }) => message).join(" ") || detail || response.statusText;
  throw new Problem(response.status, words, errors, type === "stale");
}

/** `body` is sent as JSON, unless it is a file or a form's data. */
export async function call(method, path, body, headers = {}) {
  const raw = body instanceof Blob || body instanceof FormData;
  const options = {
    method,
    headers: body && !raw ? { "Content-Type": "application/json", ...headers } : headers,
    body: raw ? body : JSON.stringify(body),
  };
  const response = await request(path, options, raw ? undefined : PATIENCE_MS);
  if (response.status === 204) return null;
  return response.json().catch(() => Promise.reject(new Problem(0, NO_ANSWER)));
}

/** Empty values are left out, and a list repeats its name. */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const get = (path, query) => call("GET", withQuery(path, query));
export const post = (path, body, headers) => call("POST", path, body, headers);

export async function download(path, name) {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(await (await request(path, { method: "GET" })).blob()),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
