// A worker with no client: the ledger's two calls, and no guard, lease or event.
import pg from "pg";

const UPDATE = "UPDATE effects SET done_at = clock_timestamp() WHERE id = $1";
const CLAIM = "SELECT receipt, raw FROM webhook.claim_raw_jobs('worker', $1)";
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });

async function work() {
  const client = await pool.connect();
  for (let jobs = [null]; jobs.length; ) {
    jobs = (await client.query(CLAIM, [process.env.BATCH])).rows;
    for (const job of jobs) {
      await client.query("BEGIN");
      await client.query(UPDATE, [JSON.parse(job.raw).id]);
      await client.query("SELECT webhook.complete_job($1)", [job.receipt]);
      await client.query("COMMIT");
    }
  }
}

await Promise.all([1, 2, 3, 4].map(work));
