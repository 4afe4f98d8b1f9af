// Each kind of database that a Ledger takes, on DATABASE_URL. `insert` and `raw` use a handler's
// tx.connection as that library's users would.
const url = process.env.DATABASE_URL;
const INSERT = "INSERT INTO effects (what) VALUES ($1)";

async function pg(options) {
  const { Pool } = await import("pg");
  const db = new Pool({ connectionString: url, ...options });
  return {
    db,
    close: () => db.end(),
    insert: (client, what) => client.query(INSERT, [what]),
    raw: (client, text) => client.query(text),
  };
}

async function postgres(name, options) {
  const { default: connect } = await import(name);
  // Version 3 takes no socket from a URL.
  const socket = Object.fromEntries(new URL(url).searchParams);
  const db = connect(url.split("?")[0], { ...socket, onnotice() {}, ...options });
  return {
    db,
    close: () => db.end({ timeout: 1 }),
    insert: (sql, what) => sql`INSERT INTO effects ${sql({ what })}`,
    raw: (sql, text) => sql.unsafe(text),
    nested: (sql, body) => sql.savepoint(body),
  };
}

async function pglite() {
  const { PGlite } = await import("@electric-sql/pglite");
  const { pgcrypto } = await import("@electric-sql/pglite/contrib/pgcrypto");
  const db = new PGlite({ extensions: { pgcrypto } });
  return {
    db,
    close: () => db.close(),
    insert: (tx, what) => tx.sql`INSERT INTO effects (what) VALUES (${what})`,
    raw: (tx, text) => tx.exec(text),
  };
}

async function drizzle(dialect, under) {
  const { drizzle } = await import(`drizzle-orm/${dialect}`);
  const { pgTable, text } = await import("drizzle-orm/pg-core");
  const effects = pgTable("effects", { what: text() });
  return {
    db: drizzle(under.db, { schema: { effects } }),
    close: under.close,
    insert: (tx, what) => tx.insert(effects).values({ what }),
    raw: (tx, statement) => tx.execute(statement),
    nested: (tx, body) => tx.transaction(body),
    count: async (tx) => (await tx.query.effects.findMany()).length,
  };
}

async function prisma() {
  const { PrismaPg } = await import("@prisma/adapter-pg");
  const { PrismaClient } = await import("prisma-shop");
  const db = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
  return {
    db,
    close: () => db.$disconnect(),
    insert: (tx, what) => tx.effects.create({ data: { what } }),
    raw: (tx, text) => tx.$executeRawUnsafe(text),
    nested: (tx, body) => tx.$transaction(body),
    count: (tx) => tx.effects.count(),
  };
}

const kinds = {
  pg,
  pg_pipeline: (options) => pg({ ...options, pipeline: true, query_timeout: 30_000 }),
  postgres: () => postgres("postgres", { transform: { column: { from: (name) => `x${name}` } } }),
  postgres3: () => postgres("postgres3"),
  pglite,
  drizzle_pg: async () => drizzle("node-postgres", await pg()),
  drizzle_postgres: async () => drizzle("postgres-js", await postgres("postgres3")),
  drizzle_pglite: async () => drizzle("pglite", await pglite()),
  prisma,
};

export const open = (kind, options) => kinds[kind](options);
