// Mistakes that are named before any database is reached.
import assert from "node:assert/strict";
import { test } from "node:test";
import pg from "pg";
import { Later, Ledger } from "webhook-ledger";

const noop = () => {};

test("only a pool will do, and the message shows no URL", () => {
  for (const db of ["postgresql://ann:hunter2@localhost/shop", new pg.Client(), undefined]) {
    assert.throws(
      () => new Ledger(db),
      ({ message }) => message.includes("pg.Pool") && !message.includes("hunter2"),
    );
  }
});

test("declarations that contradict each other", () => {
  const ledger = new Ledger(new pg.Pool());
  ledger.source("stripe");
  ledger.on("stripe", "invoice.paid", { consumer: "a", ordered: true }, noop);
  ledger.on("stripe", "invoice.*", { consumer: "b" }, noop);
  assert.throws(() => ledger.source("stripe"), /twice/);
  assert.throws(() => ledger.task("stripe", "invoice.*", { consumer: "a" }, noop), /two handlers/);
  assert.throws(
    () => ledger.on("stripe", "x", { consumer: "a", ordered: false }, noop),
    /two values/,
  );
  assert.throws(() => ledger.on("stripe", "x", noop), /expected on/);
  assert.throws(() => ledger.on("stripe", "x", {}, noop), /consumer must be/);
});

test("numbers that make no sense", async () => {
  const ledger = new Ledger(new pg.Pool());
  await assert.rejects(ledger.drain(), /no handler/);
  ledger.on("stripe", "x", { consumer: "a" }, noop);
  await assert.rejects(ledger.work({ concurrency: Number.NaN }), /concurrency must be/);
  await assert.rejects(ledger.drain({ consumers: ["b"] }), /no handler for consumer "b"/);
  await assert.rejects(ledger.drain({ batch: 1.5 }), /batch must be/);
  assert.throws(() => new Later(-1), RangeError);
});

test("an endless body is read only as far as the cap", async () => {
  const ledger = new Ledger(new pg.Pool(), { logger: { warn: noop, error: assert.fail } });
  let chunks = 0;
  const pull = (stream) => stream.enqueue(new Uint8Array(2 ** 20).fill(chunks++));
  const init = { method: "POST", body: new ReadableStream({ pull }), duplex: "half" };
  const response = await ledger.handler("stripe")(new Request("http://localhost/", init));
  assert.deepEqual([response.status, chunks < 8], [413, true]);
});
