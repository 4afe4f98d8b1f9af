// The exported types, against each library's own. It is compiled and never run.
import type { PGlite } from "@electric-sql/pglite";
import type { NodePgDatabase } from "drizzle-orm/node-postgres";
import { pgTable, text } from "drizzle-orm/pg-core";
import express from "express";
import { Hono } from "hono";
import type { Client, Pool, PoolClient } from "pg";
import type { Sql } from "postgres";
import type { Sql as Sql3 } from "postgres3";
import type { PrismaClient } from "prisma-shop";
import { Ledger, type LedgerEvent, type Transaction } from "webhook-ledger";
import { deliver, sign } from "webhook-ledger/testing";

const effects = pgTable("effects", { what: text() });
declare const pool: Pool;
declare const client: Client;
declare const sql: Sql;
declare const sql3: Sql3;
declare const pglite: PGlite;
declare const drizzle: NodePgDatabase<{ effects: typeof effects }>;
declare const prisma: PrismaClient;

const ledger = new Ledger(pool);
const credit = (event: LedgerEvent<{ id: string }>, tx: Transaction<PoolClient>) =>
  tx.connection.query("SELECT $1", [event.body.id]);
ledger.on("stripe", ["a", "b"], { consumer: "credit", ordered: true }, credit);
express().post("/", ledger.nodeHandler("stripe"));
new Hono().post("/", (c) => ledger.handler("stripe")(c.req.raw));
await deliver(ledger, "stripe", { id: "evt_1" });
await ledger.handler()(new Request("/", { method: "POST", ...(await sign(ledger, "stripe", "")) }));
await ledger.receive("stripe", new Uint8Array(), new Headers());
(await ledger.idempotent("a", "s", "k", {}, async () => ({ id: 1 }))).id satisfies number;

await new Ledger(sql).transaction((tx) => tx.connection.savepoint((inner) => inner`SELECT`));
await new Ledger(sql3).transaction((tx) => tx.connection.savepoint((inner) => inner`SELECT`));
await new Ledger(pglite).transaction((tx) => tx.connection.sql`SELECT`);
await new Ledger(drizzle).transaction(async ({ connection }) => {
  (await connection.query.effects.findMany()) satisfies { what: string | null }[];
  // @ts-expect-error: no such column
  await connection.insert(effects).values({ which: "x" });
});
await new Ledger(prisma).transaction(async ({ connection }) => {
  (await connection.effects.findMany()) satisfies { what: string }[];
  // @ts-expect-error: no such model
  await connection.wallets.findMany();
});

// @ts-expect-error: one connection cannot hold two transactions
new Ledger(client);
// @ts-expect-error: a misspelt option
ledger.source("stripe", { testmode: true });
// @ts-expect-error: a task has no transaction
ledger.task("app", "a", { consumer: "mail" }, credit);
