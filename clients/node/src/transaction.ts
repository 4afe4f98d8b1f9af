// The transaction that a handler works in.
import { column, type Driver, type Frame, type Session, type Statement } from "./drivers/driver.js";
import {
  CommitUnknown,
  cleaned,
  describe,
  LedgerError,
  rethrow,
  sqlstate,
  wasRefused,
} from "./errors.js";
import { Guard } from "./guard.js";

/** The local source that `tx.emit` records in. */
export const APP = "app";

/** An open transaction. It commits when your function returns, and rolls back if that throws. */
export interface Transaction<Connection = unknown> {
  /** The driver's or the ORM's own handle on this transaction. */
  readonly connection: Connection;
  /** Runs a statement with `$1`, `$2` and so on, and gives its rows. */
  query<Row = Record<string, unknown>>(text: string, values?: unknown[]): Promise<Row[]>;
  /** The same, but gives the number of rows that it changed. */
  execute(text: string, values?: unknown[]): Promise<number>;
  /** True the first time for an action and key, and false ever after. Another fingerprint is a `Conflict`. */
  once(action: string, key: string, fingerprint?: string): Promise<boolean>;
  /** Records an event of your own, with its jobs. False if that type and key are there already. */
  emit(type: string, key: string, body?: unknown, options?: { source?: string }): Promise<boolean>;
}

// COMMIT runs the query of a cursor WITH HOLD, and this one fails. So the server itself refuses any
// COMMIT but ours, which closes the cursor first. Closing it also fails unless the transaction is
// still the same one and has met no error, where a bare COMMIT would roll back and report success.
const SEAL = "webhook_ledger_seal";
const OPEN_SEAL = `DECLARE ${SEAL} NO SCROLL CURSOR WITH HOLD FOR SELECT pg_catalog.current_setting('a handler must not commit')`;

/** For the client's own transactions, in which a rival should be waited for and not failed. */
export const READ_COMMITTED: Frame = { first: "SET TRANSACTION ISOLATION LEVEL READ COMMITTED" };

/** A driver would turn an object into text, and every such key would then be the same key. */
export function text(name: string, value: unknown): string {
  if (typeof value === "string" && value) return value;
  throw new TypeError(`${name} must be a string that is not empty`);
}

export const json = (value: unknown): string => JSON.stringify(value) ?? "null";

function handle<C>(session: Session, guard: Guard, connection: C): Transaction<C> {
  const ask = (statement: string, ...values: unknown[]): Promise<boolean> =>
    guard.send(undefined, () =>
      column(session, statement, ...values).then(([answer]) => answer === "true", rethrow),
    );
  return {
    connection,
    query: <Row>(statement: string, values: unknown[] = []) =>
      guard.send(
        statement,
        () => session.query(statement, values).catch(rethrow) as Promise<Row[]>,
      ),
    execute: (statement, values = []) =>
      guard.send(statement, () => session.execute(statement, values).catch(rethrow)),
    once: (action, key, fingerprint) =>
      ask(
        "SELECT first::text FROM webhook.once($1, $2, $3) first",
        text("action", action),
        text("key", key),
        fingerprint === undefined ? null : text("fingerprint", fingerprint),
      ),
    emit: (type, key, body = {}, { source = APP } = {}) =>
      ask(
        "SELECT webhook.emit($1, $2, $3, $4::text::jsonb)::text",
        source,
        text("type", type),
        text("key", key),
        json(body),
      ),
  };
}

/** What the client does in a transaction, around the user's part of it. */
export interface Steps<C> {
  session: Session;
  /** Runs the user's function. Its errors pass through as they are. */
  run<T>(work: (tx: Transaction<C>) => T | Promise<T>): Promise<T>;
  /** Has `call` selected just before COMMIT, unless the user's function has somehow ended the transaction. */
  finish(call: string, ...values: string[]): void;
}

export async function transact<C, T>(
  driver: Driver,
  body: (steps: Steps<C>) => Promise<T>,
): Promise<T> {
  const guard = new Guard();
  let working: Promise<unknown> | undefined;
  let theirs: { error: unknown } | undefined;
  const last: Statement[] = [[`CLOSE ${SEAL}`]];
  let committing = false;
  const frame: Frame = { first: OPEN_SEAL, last, onCommit: () => (committing = true) };
  try {
    return await driver.transaction(frame, async (connection) => {
      const session = driver.session(connection);
      return await body({
        session,
        async run(work) {
          const tx = handle(session, guard, (await driver.guarded(connection, guard)) as C);
          const running = guard.around(() => work(tx));
          working = running.catch((error) => (theirs = { error }));
          return await running;
        },
        finish: (call, ...values) => last.push([`SELECT ${call}::text`, ...values]),
      });
    });
  } catch (error) {
    // postgres.js reports a lost connection while the handler is still running.
    guard.close();
    const failure = theirs;
    await working;
    if (failure && sqlstate(failure.error) !== "25P02") throw failure.error;
    if (sqlstate(error) === "25P02") {
      const cause = guard.lastError ? ` The error was ${describe(guard.lastError)}` : "";
      throw new LedgerError(
        `the handler swallowed an SQL error, which aborts the transaction.${cause}`,
        "25P02",
      );
    }
    if (sqlstate(error) === "34000") {
      throw new LedgerError("a handler must not commit or roll back its transaction");
    }
    if (committing && !wasRefused(error)) {
      throw new CommitUnknown(
        `COMMIT got no answer, and may have gone through: ${describe(error)}`,
      );
    }
    throw cleaned(error);
  }
}
