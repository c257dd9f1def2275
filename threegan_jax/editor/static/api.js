/** Requests to the editor's server. */

import { trackProgress } from "./messages.js";

const RETRY_INTERVAL_MS = 1000;

/**
 * Posts `body`, or sends a GET request without one, and returns the JSON response.
 * Waits while the server is unreachable, so that a restart loses no edit. Throws if `signal` is aborted.
 */
export async function requestJson(path, body, signal) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  };
  const sendRequest = () => fetch(`api/${path}`, options).catch(() => signal?.throwIfAborted());
  let response = await sendRequest();
  response ??= await trackProgress(
    "The server is not responding. Start “threegan edit” again",
    retryRequest(sendRequest),
  );
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

async function retryRequest(sendRequest) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, RETRY_INTERVAL_MS));
    const response = await sendRequest();
    if (response) return response;
  }
}

/** Returns a decoded image element, or null if the request fails. */
export async function loadImage(path, parameters) {
  const image = new Image();
  image.alt = "";
  image.src = `api/${path}?${new URLSearchParams(parameters)}`;
  return image.decode().then(
    () => image,
    () => null,
  );
}
