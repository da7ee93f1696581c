// Follows the feed of changes. Each connection starts from the newest changes, so no cursor can go stale.

import { get, request } from "./api.js";

const KEPT = 200;
const FLOOD_A_SECOND = 2_000;
const LONGEST_PAUSE_MS = 5_000;
// The server pings every 15 s, so a quieter stream has died unnoticed, as after a laptop's sleep.
const LONGEST_SILENCE_MS = 40_000;

/** Fires "change" when `recent` (newest first) has moved, and "state" when `state` has. */
export const feed = Object.assign(new EventTarget(), { recent: [], state: "connecting" });

let following = new AbortController();

function become(state) {
  if (feed.state === state) return;
  feed.state = state;
  feed.dispatchEvent(new Event("state"));
}

function announce(changes, earlier) {
  feed.recent = [...changes.toReversed(), ...earlier].slice(0, KEPT);
  feed.dispatchEvent(new Event("change"));
}

// EventSource cannot send a token, so the stream is read by hand. Each change is one `data:` line.
async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const watch = () => setTimeout(() => reader.cancel(), LONGEST_SILENCE_MS);
  let [unfinished, watchdog] = ["", watch()];
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (unfinished + part.value).split("\n");
      unfinished = lines.pop();
      yield lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
    }
  } finally {
    clearTimeout(watchdog);
    reader.cancel().catch(() => {});
  }
}

/** Returns when the stream ends, or when it brings more than anyone could read and skipping ahead is better. */
async function listen(signal) {
  const newest = await get("changes/recent", { limit: KEPT });
  const response = await request("changes/stream", { after: newest.next }, { signal });
  become("live");
  announce(newest.items, []);
  let [since, count] = [Date.now(), 0];
  for await (const changes of batches(response)) {
    if (changes.length) announce(changes, feed.recent);
    if (Date.now() - since > 1_000) [since, count] = [Date.now(), 0];
    if ((count += changes.length) > FLOOD_A_SECOND) return;
  }
}

/** A hidden tab lets go of its stream, since a browser allows only six connections to a server. */
export async function follow() {
  following.abort();
  const { signal } = (following = new AbortController());
  let failures = 0;
  while (!signal.aborted && !document.hidden) {
    try {
      await listen(signal);
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return become("locked");
      failures = feed.state === "live" ? 0 : failures + 1;
      become("reconnecting");
    }
    await new Promise((resume) => setTimeout(resume, Math.min(1_000 + 500 * failures, LONGEST_PAUSE_MS)));
  }
}
