// postgres.js.
import { setImmediate } from "node:timers/promises";
import { type Guard, type Method, overlay } from "../guard.js";
import { type Driver, type Frame, framed, type Row, type Session } from "./driver.js";

export interface Sql extends Method {
  unsafe(text: string, values: unknown[]): Promise<Row[] & { count: number | null }>;
  begin<T>(body: (sql: Sql) => Promise<T>): Promise<T>;
  savepoint<T>(body: (sql: Sql) => Promise<T>): Promise<T>;
  listen(channel: string, heard: Method, listening: Method): Promise<{ unlisten(): Promise<void> }>;
  options: { max: number };
}

// Any other text may be a fragment, which is rightly left unused at times.
const WRITES = /^\s*(insert|update|delete|merge|call|with|select\s+webhook\.)\b/i;

/** Transactions that are over. In version 3, a query on one that lost its socket ends the process. */
const ended = new WeakSet<Sql>();

export function postgresSession(sql: Sql): Session {
  const send = (text: string, values: unknown[]) => {
    if (ended.has(sql)) throw new Error("the connection was lost");
    return sql.unsafe(text, values);
  };
  return {
    query: async (text, values) => [...(await send(text, values))],
    execute: async (text, values) => (await send(text, values)).count ?? 0,
    savepoint: (body) => sql.savepoint((inner) => body(postgresSession(inner))),
  };
}

function guarded(sql: Sql, guard: Guard): Sql {
  const call = (name: string, args: unknown[]) => Reflect.get(sql, name)(...args);
  const query = (text: string, make: () => object): object => {
    // A fragment may start with the END of a CASE.
    guard.admit(text.replace(/^\s*end\b(?!\s*(;|$|work|transaction))/i, ""));
    return guard.watch(make(), WRITES.test(text));
  };
  const nested =
    (name: string): Method =>
    (...args) => {
      const inner = args.map((arg) =>
        typeof arg === "function" ? (scoped: Sql) => arg(guarded(scoped, guard)) : arg,
      );
      return guard.send(undefined, () => call(name, inner));
    };
  const methods = overlay(sql, {
    unsafe: (...args) => query(args[0], () => call("unsafe", args)),
    file: (...args) => guard.send(undefined, () => call("file", args)),
    batch: (...args) => guard.send(undefined, () => call("batch", args)),
    savepoint: nested("savepoint"),
    begin: nested("begin"),
    prepare: () => guard.refuse(),
    rollback: () => guard.refuse(),
  });
  return new Proxy(methods, {
    apply: (_, __, args) =>
      Array.isArray(args[0]?.raw) ? query(args[0].join("?"), () => sql(...args)) : sql(...args),
  });
}

async function transaction<T>(pool: Sql, frame: Frame, body: (sql: Sql) => Promise<T>): Promise<T> {
  let scoped: Sql | undefined;
  let committed: { result: T } | undefined;
  let failed: { error: unknown } | undefined;
  try {
    await pool.begin(async (sql) => {
      scoped = sql;
      try {
        const session = postgresSession(sql);
        const result = await framed(session, frame, () => body(sql));
        // The driver's own COMMIT then ends an empty transaction. In version 3 it is a prepared statement,
        // which behind a pooler can fail, be sent again, roll back, and be reported as a success.
        await session.execute("COMMIT AND CHAIN", []);
        committed = { result };
      } catch (error) {
        failed = { error };
        // If the connection is lost, version 3 would send ROLLBACK to whoever has it next.
        await setImmediate();
        if (ended.has(sql)) await new Promise(() => {});
        throw error;
      }
    });
  } catch (error) {
    if (!committed) throw failed ? failed.error : error;
  } finally {
    if (scoped) ended.add(scoped);
  }
  return committed?.result as T;
}

export function postgresDriver(pool: Sql): Driver<Sql> {
  return {
    pool: postgresSession(pool),
    size: pool.options.max,
    session: postgresSession,
    guarded,
    transaction: (frame, body) => transaction(pool, frame, body),
    listen: async (channel, heard) => (await pool.listen(channel, heard, () => heard())).unlisten,
  };
}
