// Each way to get a transaction wrong through tx.connection, on the database that DRIVER names.
import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { Conflict, Later, Ledger } from "webhook-ledger";
import { deliver, reset } from "webhook-ledger/testing";
import { open } from "./databases.js";

const PRIVATE = "4242-private";
const kind = process.env.DRIVER;
const { db, close, insert, raw, nested, count } = await open(kind);
after(close);

const logged = [];
const log = (line) => logged.push(line);
const ledger = new Ledger(db, { logger: { warn: log, error: log } });
let handler;
ledger.source("stripe", { secret: "whsec_test_only" });
ledger.on("stripe", "paid", { consumer: "credit", notify: true }, (event, tx) =>
  handler(tx, event),
);
await ledger.sync();

const values = async (text) =>
  (await ledger.transaction((tx) => tx.query(text))).map((row) => Object.values(row)[0]);
const effects = () => values("SELECT what FROM effects ORDER BY 1");
const [database] = await values("SELECT current_database()::text");
await ledger.transaction((tx) =>
  tx.execute("CREATE TABLE effects (what text PRIMARY KEY CHECK (what !~ 'private'))"),
);

beforeEach(async () => {
  logged.length = 0;
  await reset(ledger, database);
  await ledger.transaction((tx) => tx.execute("DELETE FROM effects"));
});

async function run(work) {
  handler = work;
  assert.equal(
    (await deliver(ledger, "stripe", { id: "evt_1", type: "paid" })).outcome,
    "accepted",
  );
  return ledger.drain();
}

async function assertFails(work, error) {
  const completed = await run(async (tx) => {
    await insert(tx.connection, "before");
    await work(tx, tx.connection);
  });
  assert.deepEqual([completed, await effects()], [0, []]);
  assert.deepEqual(await values("SELECT state::text FROM webhook.jobs"), ["pending"]);
  const [stored] = await values("SELECT last_error FROM webhook.jobs");
  assert.match(stored, error);
  assert.doesNotMatch(stored + logged, /4242/);
}

const swallow = async (work) => {
  try {
    await work();
  } catch {}
};

test("work through tx and through its connection commits with the job", async () => {
  const completed = await run(async (tx, event) => {
    assert.deepEqual([await tx.once("a", "k"), await tx.once("a", "k")], [true, false]);
    await Promise.all([insert(tx.connection, event.id), insert(tx.connection, "é'\\")]);
    assert.equal(await tx.execute("UPDATE effects SET what = what || $1", ["!"]), 2);
    if (count) assert.equal(await count(tx.connection), 2);
  });
  assert.deepEqual([completed, logged], [1, []]);
  assert.deepEqual((await effects()).sort(), ["evt_1!", "é'\\!"]);
});

test("words that only look like an end are let through", async () => {
  const completed = await run(async ({ connection }) => {
    await raw(connection, "SAVEPOINT s");
    await insert(connection, "undone");
    await raw(connection, "ROLLBACK TO SAVEPOINT s");
    await raw(connection, "INSERT INTO effects SELECT CASE WHEN true THEN '; commit' END -- ; end");
    await raw(connection, "DO $x$ BEGIN PERFORM 1; END $x$");
  });
  assert.deepEqual([completed, logged, await effects()], [1, [], ["; commit"]]);
});

if (nested) {
  test("an error inside a nested transaction can be caught", async () => {
    await run(async ({ connection }) => {
      await swallow(() => nested(connection, async (inner) => await insert(inner, PRIVATE)));
      await nested(connection, async (inner) => await insert(inner, "kept"));
    });
    assert.deepEqual([logged, await effects()], [[], ["kept"]]);
  });

  test("a write in a nested transaction must be awaited too", () =>
    assertFails((_, c) => nested(c, async (inner) => void insert(inner, "lost")), /await/));
}

const mistakes = {
  "an error": [() => Promise.reject(new Error("out of stock")), /out of stock/],
  "a thrown body": [() => Promise.reject({ card: PRIVATE }), /other than an Error/],
  "a body that is not JSON": [() => JSON.parse(`x${PRIVATE}`), /SyntaxError/],
  "an SQL error": [(_, c) => insert(c, PRIVATE), /23514.*effects_what_check/],
  "a value in a message": [(tx) => tx.query("SELECT $1::text::int", [PRIVATE]), /22P02/],
  "a swallowed SQL error": [(_, c) => swallow(() => insert(c, PRIVATE)), /swallowed.*23514/],
  "an unawaited write": [(_, c) => void insert(c, "lost"), /await/],
  "an unawaited write that fails": [(_, c) => void insert(c, PRIVATE), /await/],
  "an unawaited once": [(tx, c) => tx.once("a", "k") && insert(c, "twice"), /await/],
  "forEach with async": [
    (_, c) =>
      ["a", "b"].forEach(async (what) => {
        await insert(c, what);
        await insert(c, what + what);
      }),
    /await/,
  ],
  "a COMMIT": [(_, c) => raw(c, "COMMIT"), /must not commit/],
  "a COMMIT after a statement": [(_, c) => raw(c, "SELECT 1; /* ; */ end"), /must not commit/],
  "a quiet ROLLBACK": [
    (_, c) => swallow(() => raw(c, "ROLLBACK")).then(() => insert(c, "after")),
    /must not commit/,
  ],
  "a key that is an object": [(tx) => tx.once("a", { id: 1 }), /key must be a string/],
};
for (const [name, [work, error]] of Object.entries(mistakes)) {
  test(`${name} fails the job, and leaves nothing`, () => assertFails(work, error));
}

if (kind === "pg" || kind === "pg_pipeline") {
  test("a client cannot be released", () => assertFails((_, c) => c.release(), /must not/));

  // As a pooler does, when it lends another of its connections.
  test("claims go on when their prepared statement is lost", async () => {
    const { db: pool, close } = await open(kind, { max: 1 });
    const worker = new Ledger(pool, { logger: { warn: log, error: log } });
    worker.on("stripe", "paid", { consumer: "credit" }, () => {});
    const prepared = async () => (await pool.query("TABLE pg_prepared_statements")).rowCount;
    try {
      assert.deepEqual([await worker.drain(), await prepared()], [0, 1]);
      await pool.query("DEALLOCATE ALL");
      await deliver(ledger, "stripe", { id: "evt_1", type: "paid" });
      assert.deepEqual([await worker.drain(), await prepared(), logged], [1, 0, []]);
    } finally {
      await close();
    }
  });

  // Nested comments get these past the client's own reading of the text.
  test("the server refuses a COMMIT that the client misses", () =>
    assertFails((_, c) => raw(c, "/* /* */ */ COMMIT"), /must not commit/));
  test("a ROLLBACK that the client misses completes no job", () =>
    assertFails((_, c) => raw(c, "/* /* */ */ ROLLBACK"), /must not commit/));
}

if (!kind.includes("pglite")) {
  test("a connection that is lost before COMMIT fails the job, and leaves no doubt", () =>
    assertFails(async (tx) => {
      const [row] = await tx.query("SELECT pg_backend_pid()");
      await values(`SELECT pg_terminate_backend(${Object.values(row)[0]}, 10000)`);
    }, /./));
}

if (kind.startsWith("postgres")) {
  test("fragments need no await", async () => {
    await run(async ({ connection: sql }) => {
      const [, chosen] = [sql`WHERE false`, sql`WHERE ${1} = 1`];
      const write = sql`INSERT INTO effects SELECT CASE WHEN true THEN 'x' ${sql`END AS y`} ${chosen}`;
      await sql`WITH done AS (${write}) SELECT`;
    });
    assert.deepEqual([logged, await effects()], [[], ["x"]]);
  });
}

test("a transaction is of no use after its end", async () => {
  let kept;
  await run((tx) => {
    kept = tx;
  });
  const ended = (error) => /has ended/.test(error.message + error.cause?.message);
  await assert.rejects(async () => await insert(kept.connection, "late"), ended);
  await assert.rejects(async () => await raw(kept.connection, "SELECT 1"), ended);
  await assert.rejects(kept.once("a", "k"), ended);
  assert.deepEqual(await effects(), []);
});

test("a worker for one consumer leaves the jobs of another", async () => {
  const both = new Ledger(db);
  both.on("stripe", "paid", { consumer: "credit" }, () => {});
  both.task("stripe", "paid", { consumer: "unsynced" }, () => {});
  await deliver(ledger, "stripe", { id: "evt_1", type: "paid" });
  await assert.rejects(both.drain(), /"unsynced" is not subscribed/);
  assert.equal(await both.drain({ consumers: ["credit"] }), 1);
});

test("a drain gives a job that asks for no wait one try", async () => {
  assert.equal(await run(() => Promise.reject(new Later(0))), 0);
  assert.deepEqual(await values("SELECT attempts FROM webhook.jobs"), [0]);
});

test("transaction() passes on the caller's error, and reports what it did not commit", async () => {
  const own = new RangeError("mine");
  const fails = (work, expected) =>
    assert.rejects(
      ledger.transaction(async (tx) => {
        await insert(tx.connection, "before");
        await work(tx);
      }),
      expected,
    );
  await fails(
    () => Promise.reject(own),
    (error) => error === own,
  );
  await fails((tx) => swallow(() => tx.query("SELECT 1/0")), /swallowed.*22012/);
  await fails((tx) => tx.once("a", "k", "x").then(() => tx.once("a", "k", "y")), Conflict);
  await fails(
    (tx) => tx.execute("INSERT INTO effects VALUES ($1)", [PRIVATE]),
    (error) => error.code === "23514" && !inspect(error, { showHidden: true }).includes(PRIVATE),
  );
  await fails(
    async (tx) => {
      await tx.execute("CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
      await tx.execute("INSERT INTO late VALUES (1), (1)");
    },
    { name: "LedgerError", code: "23505" },
  );
  assert.deepEqual(await effects(), []);
});

test("idempotent() gives each repeat the first answer", async () => {
  const book = (request) =>
    ledger.idempotent("book", 'é"\n', "k", request, async (tx) => {
      await insert(tx.connection, "booked");
      return { at: new Date(0), snake_case: 1 };
    });
  const answers = await Promise.all([book([1]), book([1]), book([1])]);
  assert.deepEqual(answers, Array(3).fill({ at: "1970-01-01T00:00:00.000Z", snake_case: 1 }));
  await assert.rejects(book([2]), Conflict);
  const pair = `SELECT key = jsonb_build_array(E'é"\\n', 'k')::text FROM webhook.once_keys`;
  assert.deepEqual([await effects(), await values(pair)], [["booked"], [true]]);
});

test("a worker takes a new job, and stops at its signal", async () => {
  const stopper = new AbortController();
  handler = async (tx) => {
    stopper.abort();
    await insert(tx.connection, "heard");
  };
  const working = ledger.work({
    signal: stopper.signal,
    pollSeconds: kind === "prisma" ? 0.05 : 600,
  });
  await setTimeout(200);
  await deliver(ledger, "stripe", { id: "evt_1", type: "paid" });
  await working;
  assert.deepEqual(await effects(), ["heard"]);
});

test("sync() joins a migration's transaction, and gets past a retired secret", async () => {
  const next = new Ledger(db, { logger: { warn: log, error: log } });
  next.source("github", { secret: ["a secret for tests", undefined, "the next secret"] });
  const migrate = (end) =>
    ledger.transaction(async ({ connection }) => {
      await next.sync({ connection });
      await end();
    });
  await assert.rejects(
    migrate(() => Promise.reject(new Error("later step"))),
    /later step/,
  );
  assert.deepEqual(await values("SELECT source FROM webhook.sources ORDER BY 1"), [
    "app",
    "stripe",
  ]);
  await migrate(() => {});
  await values(
    "SELECT webhook.retire_secret('github', min(secret_id))::text FROM webhook.secrets WHERE source = 'github'",
  );
  assert.match((await next.sync()).join(), /retired/);
  assert.doesNotMatch(inspect(next, { depth: 9 }), /a secret for tests/);
});
