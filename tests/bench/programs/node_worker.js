import pg from "pg";

const { Ledger } = await import(process.env.NODE_CLIENT);
const UPDATE = "UPDATE effects SET done_at = clock_timestamp() WHERE id = $1";
const ledger = new Ledger(new pg.Pool({ connectionString: process.env.DATABASE_URL }));

ledger.on("source_0", "charge.succeeded", { consumer: "worker" }, async (event, tx) => {
  await tx.execute(UPDATE, [event.body.id]);
});
await ledger.work({ concurrency: 4, batch: Number(process.env.BATCH) });
