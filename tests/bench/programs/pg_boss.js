import pg from "pg";
import { PgBoss } from "pg-boss";

const UPDATE = "UPDATE effects SET done_at = clock_timestamp() WHERE id = $1";
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const boss = new PgBoss(process.env.DATABASE_URL);
const batchSize = Number(process.env.BATCH);
await boss.start();

// Its own work() would pause between single jobs, and would commit a batch as one.
async function workEachInItsOwnTransaction() {
  const client = await pool.connect();
  const db = { executeSql: (text, values) => client.query(text, values) };
  for (let jobs = [null]; jobs.length; ) {
    jobs = await boss.fetch("charges", { batchSize });
    for (const job of jobs) {
      await client.query("BEGIN");
      await client.query(UPDATE, [job.data.id]);
      await boss.complete("charges", job.id, null, { db });
      await client.query("COMMIT");
    }
  }
}

if (process.argv[1] === "fill") {
  await boss.createQueue("charges");
  await boss.insert("charges", (await pool.query("SELECT event AS data FROM inputs")).rows);
  process.exit();
} else if (process.argv[1] === "together") {
  const options = { batchSize, localConcurrency: 4, burstWhenBatchFull: true, transactional: true };
  await boss.work("charges", options, async (jobs, tx) => {
    for (const job of jobs) await tx.executeSql(UPDATE, [job.data.id]);
  });
} else {
  await Promise.all([1, 2, 3, 4].map(workEachInItsOwnTransaction));
}
