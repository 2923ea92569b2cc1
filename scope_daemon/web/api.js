// The pages use the same REST API as everyone else.

export const url = (path) => `/api/v1${path}`;

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function call(method, path, body, headers = {}) {
  const file = body instanceof Blob;
  const response = await fetch(url(path), {
    method,
    headers: body
      ? { "Content-Type": file ? "text/csv" : "application/json", ...headers }
      : headers,
    body: file ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Problem(0, "The microscope does not answer. Check that it is running.");
  });
  const content = await response.json().catch(() => null);
  if (!response.ok) throw new Problem(response.status, content?.detail ?? response.statusText);
  return content;
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return call("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path);
}

export const post = (path, body, headers) => call("POST", path, body, headers);

export async function download(path, name) {
  const response = await fetch(url(path));
  if (!response.ok) throw new Problem(response.status, (await response.json()).detail);
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(await response.blob()),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Who is signed in, and the instrument. The shell fills these in before it shows a page. */
export const state = { me: null, instrument: null };
export const may = (...roles) => [...roles, "administrator"].includes(state.me.role);
