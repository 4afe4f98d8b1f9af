// The SQL edition in PGlite, with no server. tests/editions/test_node.py runs it.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { after, test } from "node:test";
import { installScript, Ledger } from "webhook-ledger";
import { open } from "./databases.js";

const SECRET = "whsec_test_only";

const { db, close } = await open("pglite");
await db.exec(await installScript());
await db.query("SELECT webhook.add_source('stripe', 'stripe', $1)", [SECRET]);
await db.query(`SELECT webhook.add_source('till', 'stripe', $1, '{"confirm": true}')`, [SECRET]);
await db.query("SELECT webhook.subscribe('shipping', 'stripe', '{order.paid}')");
after(close);

const ledger = new Ledger(db, { logger: { warn() {}, error() {} } });
const receive = ledger.handler("stripe");

const event = (id, type = "ping", data = "{}") => `{"data":${data},"id":"${id}","type":"${type}"}`;

function sign(body, secret = SECRET) {
  const now = Math.floor(Date.now() / 1000);
  return `t=${now},v1=${createHmac("sha256", secret).update(`${now}.${body}`).digest("hex")}`;
}

function request(body, secret = SECRET) {
  const headers = { "Stripe-Signature": sign(body, secret) };
  return new Request("http://localhost/", { method: "POST", body, headers });
}

const rows = async (query) => (await db.query(query, [], { rowMode: "array" })).rows;

test("an event counts only once it is confirmed, and then only once", async () => {
  const body = event("evt_1");
  const ingest = (work) =>
    db.transaction(async (tx) => {
      await tx.query("CALL webhook.ingest_event('till', $1, $2)", [Buffer.from(body), sign(body)]);
      await tx.query(work);
    });
  await assert.rejects(ingest("SELECT"), { code: "WH500" });
  await ingest("SELECT webhook.confirm()");
  await assert.rejects(ingest("SELECT webhook.confirm()"), { code: "WH200" });
});

test("a retried request makes one job, and a forged one none", async () => {
  const body = event("evt_2", "order.paid", '{"note":"Zoë"}');
  assert.equal((await receive(request(body))).status, 200);
  assert.equal((await receive(request(body))).status, 200);
  assert.equal((await receive(request(event("evt_3", "order.paid"), "whsec_x"))).status, 400);
  await db.exec(`
    CREATE TABLE shipments (note text);
    CREATE FUNCTION ship(job webhook.job) RETURNS void LANGUAGE sql
    AS $$ INSERT INTO shipments VALUES (job.payload #>> '{data,note}') $$`);
  await db.query("CALL webhook.run_jobs('shipping', 'ship')");
  assert.deepEqual(await rows("SELECT note FROM shipments"), [["Zoë"]]);
  assert.deepEqual(await rows("SELECT event_id, state FROM webhook.jobs"), [["evt_2", "done"]]);
});

test("a body nested 20,000 deep is accepted, and its job can be claimed", async () => {
  await db.query("SELECT webhook.subscribe('digging', 'stripe', '{deep}')");
  const body = event("evt_4", "deep", "[".repeat(20000) + "]".repeat(20000));
  assert.equal((await receive(request(body))).status, 200);
  assert.deepEqual(await rows("SELECT event_id FROM webhook.claim_jobs('digging')"), [["evt_4"]]);
});

test("what is not a delivery, or cannot be recorded, is not acknowledged", async () => {
  assert.equal((await receive(new Request("http://localhost/"))).status, 405);
  assert.equal((await receive(request("x".repeat(5_000_000)))).status, 413);
  // This source wants confirm(), so the statement fails as it commits.
  assert.equal((await ledger.handler("till")(request(event("evt_5")))).status, 500);
  assert.deepEqual(await rows("SELECT FROM webhook.events WHERE event_id = 'evt_5'"), []);
});
