// Reads from the HTTP API, with the token if there is one.

const TOKEN = "runfold.token";

export class ApiError extends Error {
  constructor(status, body) {
    super(typeof body.detail === "string" ? body.detail : `The server answered ${status}`);
    this.status = status;
    this.suggestions = body.suggestions ?? [];
  }
}

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
}

export function keepToken(value, lasting) {
  forgetToken();
  (lasting ? localStorage : sessionStorage).setItem(TOKEN, value);
}

export function query(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null)).toString();
  return text && `?${text}`;
}

/** Throws an ApiError, whose status is 0 if the server cannot be reached. */
export async function request(path, params = {}, signal = AbortSignal.timeout(30_000)) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const response = await fetch(`api/v1/${path}${query(params)}`, { headers, signal, cache: "no-store" }).catch(() => {
    throw new ApiError(0, { detail: "The server does not answer" });
  });
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => ({})));
  return response;
}

export const get = async (path, params) => (await request(path, params)).json();

/** For a part of a screen that may have expired or gone since it was named. */
export function unlessGone(error) {
  if (error.status !== 404) throw error;
  return null;
}
