// From a request to the answer that its sender must get.
import { Buffer } from "node:buffer";
import type { Logger } from "./declarations.js";
import { type Driver, records } from "./drivers/driver.js";
import { describe } from "./errors.js";
import { READ_COMMITTED } from "./transaction.js";

/** What to send back. Whatever it acknowledges has committed. */
export interface Answer {
  status: number;
  contentType: string;
  body: string;
  /** `accepted`, `duplicate`, `handshake`, `ignored`, `rejected`, or `error` for a failure of ours. */
  outcome: string;
  reason: string | null;
  /** For your log, and never for the sender. */
  hint: string | null;
}

/** The request's exact bytes, or a stream of them. A string is taken to be their UTF-8. */
export type RawBody = Uint8Array | ArrayBuffer | string | AsyncIterable<Uint8Array>;

/** A Fetch `Headers`, or an object like that of `node:http`. */
export type RequestHeaders =
  Iterable<[string, string]> | Record<string, string | string[] | undefined>;

export interface Receiver {
  driver: Driver;
  logger: Logger;
  maxBytes: number;
}

// A pool may wait for a connection for ever. If the commit still comes, the retry is a duplicate.
const PATIENCE_MS = 30_000;
const PARSED =
  "its body was already read or parsed, and the signature covers the exact bytes. Put the webhook route before express.json() or any other middleware that reads the body.";

export const bare = (status: number, outcome: string, reason: string | null = null): Answer => ({
  status,
  contentType: "text/plain",
  body: "",
  outcome,
  reason,
  hint: null,
});

/** The bytes, or undefined as soon as there are too many. */
async function read(body: unknown, maxBytes: number): Promise<Buffer | undefined> {
  let chunks: Iterable<unknown> | AsyncIterable<unknown>;
  if (typeof body === "string") chunks = [Buffer.from(body)];
  else if (body instanceof ArrayBuffer) chunks = [new Uint8Array(body)];
  else if (ArrayBuffer.isView(body)) chunks = [body];
  else if (Symbol.asyncIterator in Object(body)) chunks = body as AsyncIterable<unknown>;
  else throw new TypeError(PARSED);
  const kept: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    if (!ArrayBuffer.isView(chunk)) throw new TypeError(PARSED);
    size += chunk.byteLength;
    if (size > maxBytes) return undefined;
    kept.push(chunk as Uint8Array);
  }
  return Buffer.concat(kept);
}

async function record(driver: Driver, source: string, raw: Buffer, headers: RequestHeaders) {
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  // No sender signs a cookie, and a server's log can record parameters.
  const sig = Object.fromEntries(pairs.filter(([name]) => name.toLowerCase() !== "cookie"));
  if (!raw.length && Number(sig["content-length"]) > 0) throw new TypeError(PARSED);
  const committed = driver.transaction(READ_COMMITTED, (connection) =>
    records<Answer>(
      driver.session(connection),
      `SELECT json_build_object('status', http_status, 'contentType', content_type, 'body', body,
                                'outcome', outcome, 'reason', reason, 'hint', hint)::text
       FROM webhook.receive($1, $2, $3)`,
      source.replaceAll("\0", "\ufffd"),
      raw,
      JSON.stringify(sig),
    ),
  );
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error("the database did not answer")), PATIENCE_MS);
  });
  const [verdict] = await Promise.race([committed, late]).finally(() => clearTimeout(timer));
  return verdict as Answer;
}

export async function receive(
  { driver, logger, maxBytes }: Receiver,
  source: string,
  body: unknown,
  headers: RequestHeaders,
): Promise<Answer> {
  // The name may come from a stranger's URL.
  const what = `a delivery to source ${JSON.stringify(String(source).slice(0, 128))}`;
  try {
    const raw = await read(body, maxBytes);
    if (!raw) {
      logger.warn(
        `${what} was rejected (body_too_large). It has over ${maxBytes} bytes: to allow more, declare maxBodyBytes (max_body_bytes) in ledger.source().`,
      );
      return bare(413, "rejected", "body_too_large");
    }
    const answer = await record(driver, source, raw, headers);
    if (answer.outcome === "rejected" || answer.outcome === "ignored") {
      logger.warn(`${what} was ${answer.outcome} (${answer.reason}). ${answer.hint}`);
    }
    return answer;
  } catch (error) {
    logger.error(`${what} got 500, so that it is sent again: ${describe(error)}`);
    return bare(500, "error");
  }
}
