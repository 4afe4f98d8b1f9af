// Tells the drivers apart by their shape, so that the package imports none of them.
import type { Method } from "../guard.js";
import type { Driver, Session } from "./driver.js";
import { type Drizzle, drizzleDriver } from "./drizzle.js";
import { type Pool, pgDriver, pgSession } from "./pg.js";
import { type PGlite, pgliteDriver, pgliteSession } from "./pglite.js";
import { postgresDriver, postgresSession, type Sql } from "./postgres.js";
import { type Prisma, prismaDriver, prismaSession } from "./prisma.js";

/** A node-postgres `Pool`, a postgres.js `sql`, a `PGlite`, a Drizzle database or a `PrismaClient`. */
export type Database =
  | { connect: Method; totalCount: number }
  | { begin: Method; unsafe: Method }
  | { transaction: Method; exec: Method }
  | { transaction: Method; $with: Method }
  | { $transaction: Method };

/** What `tx.connection` is for each kind of database. */
export type ConnectionOf<D> = D extends { $transaction: Method }
  ? Omit<D, "$connect" | "$disconnect" | "$on" | "$extends">
  : D extends { transaction(body: (tx: infer Tx) => never): unknown }
    ? Tx
    : D extends { begin(options: string, body: (sql: infer Tx) => never): unknown }
      ? Tx
      : D extends { connect(done: (error: never, client: infer Client, done: never) => void): void }
        ? NonNullable<Client>
        : unknown;

const has = (value: unknown, key: string): boolean => Reflect.get(Object(value), key) !== undefined;
const underDrizzle = (value: unknown): object | undefined =>
  has(value, "$with") ? (value as Drizzle)._.session.client : undefined;

export function driverFor(db: unknown): Driver {
  const client = underDrizzle(db);
  if (client) return drizzleDriver(db as Drizzle, driverFor(client));
  if (has(db, "$transaction")) return prismaDriver(db as Prisma);
  if (has(db, "unsafe") && has(db, "listen")) return postgresDriver(db as Sql);
  if (has(db, "exec") && has(db, "transaction")) return pgliteDriver(db as PGlite);
  if (has(db, "totalCount")) return pgDriver(db as Pool);
  throw new TypeError(
    "Ledger takes a pg.Pool, a postgres.js sql, a PGlite, a Drizzle database over one of those, or a PrismaClient. A URL or a single pg.Client will not do.",
  );
}

/** For a transaction that the caller has opened. */
export function sessionFor(connection: unknown): Session {
  const client = underDrizzle(connection) ?? connection;
  if (has(client, "$queryRawUnsafe")) return prismaSession(client as Prisma);
  if (has(client, "unsafe")) return postgresSession(client as Sql);
  if (has(client, "exec")) return pgliteSession(client as PGlite);
  if (has(client, "query") && !has(client, "totalCount")) return pgSession(client as Pool);
  throw new TypeError("connection must be an open transaction of a supported driver, not a pool");
}
