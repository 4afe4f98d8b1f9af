// Its job is finished after the UPDATE has committed, and not with it.
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const UPDATE = "UPDATE effects SET done_at = clock_timestamp() WHERE id = $1";
const FILL = "SELECT count(graphile_worker.add_job('charge', event)) FROM inputs";
const options = { connectionString: process.env.DATABASE_URL, logger: new Logger(() => () => {}) };
const size = Number(process.env.BATCH);

if (process.argv[1] === "fill") {
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  await utils.withPgClient((client) => client.query(FILL));
  process.exit();
}
await run({
  ...options,
  concurrency: 4,
  preset: { worker: size > 1 ? { localQueue: { size }, completeJobBatchDelay: 0 } : {} },
  taskList: { charge: async (event, helpers) => void (await helpers.query(UPDATE, [event.id])) },
});
