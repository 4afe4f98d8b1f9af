// Drizzle, over any of the three drivers. The transaction is the driver's: Drizzle's own would leave
// a connection open to a late query, and let a database restart end the process.
import { type Guard, type Method, overlay } from "../guard.js";
import type { Driver } from "./driver.js";

export interface Drizzle {
  _: { session: { client: object; transaction: Method } };
}

function guarded(tx: object, guard: Guard): object {
  const call = (name: string, ...args: unknown[]) => Reflect.get(tx, name).apply(tx, args);
  const writes = (target: object): Record<string, Method> =>
    Object.fromEntries(
      ["insert", "update", "delete", "execute"].map((name) => [
        name,
        (...args) => guard.watch(Reflect.get(target, name).apply(target, args)),
      ]),
    );
  return overlay(tx, {
    ...writes(tx),
    with(...args) {
      const builder = call("with", ...args);
      return overlay(builder, writes(builder));
    },
    transaction: (body) =>
      guard.send(undefined, () =>
        call("transaction", (inner: object) => body(guarded(inner, guard))),
      ),
  });
}

export function drizzleDriver(db: Drizzle, driver: Driver): Driver {
  return {
    ...driver,
    async guarded(connection, guard) {
      // Only a session can make a transaction object. A copy of it opens and ends one on a stand-in
      // that sends nothing, and the object that is left then runs on our connection.
      const client = await driver.guarded(connection, guard);
      const join = (body: Method) => body(client);
      const session = Object.create(db._.session);
      session.client = { query: async () => ({ rows: [] }), begin: join, transaction: join };
      const tx = await session.transaction(async (made: object) => made);
      session.client = client;
      return guarded(tx, guard);
    },
  };
}
