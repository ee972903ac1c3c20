// Calls to the service. The token is no cookie: a cookie would also go to other users' ports on a shared host.
const key = "reprise " + location.pathname;

export const session = {
  get token() { return localStorage.getItem(key); },
  set token(value) { value ? localStorage.setItem(key, value) : localStorage.removeItem(key); },
};

async function send(method, path, body) {
  const headers = { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json" };
  const response = await fetch("v1/" + path, { method, headers, body: JSON.stringify(body) })
    .catch(() => { throw new Error("the service does not answer"); });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ error: `the service answered ${response.status}` }));
  if (response.status === 401 && path !== "sessions" && session.token) {
    session.token = null;
    dispatchEvent(new Event("hashchange"));
  }
  throw new Error(refusal.error);
}

export const search = query => new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
export const call = async (method, path, body) => (await send(method, path, body)).json();
export const get = (path, query = {}) => call("GET", `${path}?${search(query)}`);

export async function download(path, query, name) {
  const href = URL.createObjectURL(await (await send("GET", `${path}?${search(query)}`)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
