// The simulator's application on the Node client: a receiver if given a port, else a worker.
import { createServer } from "node:http";
import pg from "pg";
import { Later, Ledger } from "webhook-ledger";

const ledger = new Ledger(new pg.Pool({ connectionString: process.env.DATABASE_URL }));

async function handle(consumer, event, tx) {
  const { payment, amount } = event.body.data.object;
  if (consumer !== "checkouts" || (await tx.once("book", `${payment}`, `${amount}`))) {
    const job = [consumer, JSON.stringify(event.body), event.attempts, event.ordering];
    await tx.execute("SELECT work_in('node', $1, $2, $3, $4)", job);
  }
  const luck = Math.random();
  if (luck < 0.01 && event.attempts === 1) throw new Error("the handler failed");
  if (luck > 0.99) throw new Later(0.1);
}

if (process.argv[1]) {
  createServer(ledger.nodeHandler()).listen(Number(process.argv[1]), "127.0.0.1");
} else {
  for (const [source, consumer, types] of JSON.parse(process.env.SUBSCRIPTIONS)) {
    ledger.on(source, types, { consumer }, (event, tx) => handle(consumer, event, tx));
  }
  await ledger.work({ concurrency: 4, leaseSeconds: 2, pollSeconds: 0.1 });
}
