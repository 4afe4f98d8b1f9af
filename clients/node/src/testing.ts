// For an application's tests: signed deliveries with no network, and a clean ledger.
import { Buffer } from "node:buffer";
import { column, records } from "./drivers/driver.js";
import type { Database } from "./drivers/index.js";
import { LedgerError, rethrow } from "./errors.js";
import type { Ledger } from "./ledger.js";
import type { Answer } from "./receive.js";

export interface SignOptions {
  /** The default is the one that the source was declared with. */
  secret?: string;
  /** Headers to add or set, such as one that holds the event's id. */
  headers?: Record<string, string>;
}

/** A delivery as the source's sender would sign it now. An object is sent as JSON. */
export async function sign<Db extends Database>(
  ledger: Ledger<Db>,
  source: string,
  body: Uint8Array | string | object,
  options: SignOptions = {},
): Promise<{ body: Uint8Array<ArrayBuffer>; headers: Record<string, string> }> {
  const declared = ledger.sources.get(source);
  const secret = options.secret ?? declared?.secrets[0];
  if (!declared || !secret)
    throw new LedgerError(`source "${source}" is not declared with a secret`);
  const bytes = Buffer.from(
    body instanceof Uint8Array || typeof body === "string" ? body : JSON.stringify(body),
  );
  const [headers = {}] = await records<Record<string, string>>(
    ledger.driver.pool,
    "SELECT webhook.sign_delivery($1, $2, $3, $4::text::jsonb)",
    declared.provider,
    bytes,
    secret,
    JSON.stringify({ ...declared.options, headers: options.headers }),
  ).catch(rethrow);
  return { body: bytes, headers };
}

/** Signs a body and has the ledger receive it. `ledger.drain()` then runs its jobs. */
export async function deliver<Db extends Database>(
  ledger: Ledger<Db>,
  source: string,
  body: Uint8Array | string | object,
  options: SignOptions = {},
): Promise<Answer> {
  const signed = await sign(ledger, source, body, options);
  return ledger.receive(source, signed.body, signed.headers);
}

/**
 * Forgets every event, job and key, and keeps sources and subscriptions. It takes the owner, and the
 * database's name, so that a wrong URL cannot empty a real ledger.
 */
export async function reset<Db extends Database>(
  ledger: Ledger<Db>,
  database: string,
): Promise<void> {
  await column(ledger.driver.pool, "SELECT webhook.reset($1::text::name)::text", database).catch(
    rethrow,
  );
}
