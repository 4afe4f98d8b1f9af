// A retried request gets its first answer.
import { column, type Driver, type Session } from "./drivers/driver.js";
import { Conflict, Expired, InFlight, sqlstate } from "./errors.js";
import { json, type Transaction, text, transact } from "./transaction.js";

export interface IdempotentOptions {
  /** How long to wait for a rival with the same key before throwing `InFlight`. The default is 2. */
  waitSeconds?: number;
}

const SET_LOCK_TIMEOUT = "SELECT set_config('lock_timeout', $1, true)";

async function take(session: Session, call: Call, key: string): Promise<boolean> {
  const [usual] = await column(session, "SELECT current_setting('lock_timeout')");
  const wait = Math.max(1, Math.round((call.waitSeconds ?? 2) * 1000));
  await column(session, SET_LOCK_TIMEOUT, String(wait));
  const [first] = await column(
    session,
    "SELECT first::text FROM webhook.once($1, $2, webhook.fingerprint($3::text::jsonb)) first",
    call.action,
    key,
    json(call.request),
  ).catch((error) => {
    const code = sqlstate(error);
    if (code === "WH409") throw new Conflict("this key was used for another request", code);
    if (code === "55P03") throw new InFlight("a request with this key is still running", code);
    throw error;
  });
  await column(session, SET_LOCK_TIMEOUT, usual);
  return first === "true";
}

interface Call extends IdempotentOptions {
  action: string;
  scope: string;
  key: string;
  request: unknown;
}

export async function idempotent<C, T>(
  driver: Driver,
  call: Call,
  work: (tx: Transaction<C>) => T | Promise<T>,
): Promise<T> {
  const action = text("action", call.action);
  // As jsonb prints a pair, which is the key in every client.
  const key = `[${json(text("scope", call.scope))}, ${json(text("key", call.key))}]`;
  let began = false;
  const attempt = (): Promise<string | undefined> =>
    transact<C, string | undefined>(driver, async ({ session, run, finish }) => {
      if (!(await take(session, call, key))) {
        return (await column(session, "SELECT webhook.recall($1, $2)::text", action, key))[0];
      }
      began = true;
      const result = await run(async (tx) => json(await work(tx)));
      finish("webhook.remember($1, $2, $3::text::jsonb)", action, key, result);
      return result;
    });
  // Above READ COMMITTED, whoever waited for a rival needs a new snapshot to see its answer.
  const result = await attempt().catch((error) => {
    if (began || sqlstate(error) !== "40001") throw error;
    return attempt();
  });
  if (!result) throw new Expired("this request was carried out, and its result is no longer kept");
  return JSON.parse(result);
}
