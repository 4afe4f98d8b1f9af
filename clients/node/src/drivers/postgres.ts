// postgres.js.
import { type Guard, type Method, overlay } from "../guard.js";
import { type Driver, framed, type Row, type Session } from "./driver.js";

export interface Sql extends Method {
  unsafe(text: string, values: unknown[]): Promise<Row[] & { count: number | null }>;
  begin<T>(body: (sql: Sql) => Promise<T>): Promise<T>;
  savepoint<T>(body: (sql: Sql) => Promise<T>): Promise<T>;
  listen(channel: string, heard: Method): Promise<{ unlisten(): Promise<void> }>;
  options: { max: number };
}

// Any other text may be a fragment, which is rightly left unused at times.
const WRITES = /^\s*(insert|update|delete|merge|call|with|select\s+webhook\.)\b/i;

export function postgresSession(sql: Sql): Session {
  return {
    query: async (text, values) => [...(await sql.unsafe(text, values))],
    execute: async (text, values) => (await sql.unsafe(text, values)).count ?? 0,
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

export function postgresDriver(pool: Sql): Driver<Sql> {
  return {
    pool: postgresSession(pool),
    size: pool.options.max,
    session: postgresSession,
    guarded,

    async transaction(frame, body) {
      let over = false;
      try {
        const { result } = await pool.begin(async (sql) => {
          try {
            return { result: await framed(postgresSession(sql), frame, () => body(sql)) };
          } finally {
            // The connection was lost. Version 3 would now send ROLLBACK to whoever has it next.
            if (over) await new Promise(() => {});
          }
        });
        return result;
      } finally {
        over = true;
      }
    },

    listen: async (channel, heard) => (await pool.listen(channel, heard)).unlisten,
  };
}
