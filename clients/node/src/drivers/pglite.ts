// PGlite. It has one connection, for which its transactions take turns.
import { type Method, overlay } from "../guard.js";
import { type Driver, framed, type Row, type Session } from "./driver.js";

export interface PGlite {
  query(text: string, values: unknown[]): Promise<{ rows: Row[]; affectedRows?: number }>;
  transaction<T>(body: (tx: PGlite) => Promise<T>): Promise<T>;
  listen(channel: string, heard: Method): Promise<() => Promise<void>>;
}

export function pgliteSession(db: PGlite): Session {
  return {
    query: async (text, values) => (await db.query(text, values)).rows,
    execute: async (text, values) => (await db.query(text, values)).affectedRows ?? 0,
  };
}

export function pgliteDriver(db: PGlite): Driver<PGlite> {
  return {
    pool: pgliteSession(db),
    session: pgliteSession,
    transaction: (frame, body) =>
      db.transaction((tx) => framed(pgliteSession(tx), frame, () => body(tx))),
    guarded(tx, guard) {
      const sent =
        (name: string): Method =>
        (...args) =>
          guard.send([args[0]].flat().join("?"), () => Reflect.get(tx, name)(...args));
      const rollback = () => guard.refuse();
      return overlay(tx, { query: sent("query"), exec: sent("exec"), sql: sent("sql"), rollback });
    },
    listen: (channel, heard) => db.listen(channel, heard),
  };
}
