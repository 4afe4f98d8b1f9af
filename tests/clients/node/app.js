// The application that the shared scenarios drive. tests/clients/conftest.py gives its contract.
import { existsSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { Conflict, Expired, InFlight, Later, Ledger } from "webhook-ledger";
import { open } from "./databases.js";

const app = JSON.parse(process.env.APP);
const { db, close } = await open(process.env.DRIVER ?? "pg");
const ledger = new Ledger(db);

const say = (value) => writeSync(1, `${JSON.stringify(value)}\n`);
const inCamelCase = (options) =>
  Object.fromEntries(
    Object.entries(options).map(([name, value]) => [
      name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
      value,
    ]),
  );

/** Gives false if the steps that follow are to be skipped. */
async function step([name, ...args], event, tx) {
  const steps = {
    insert: (what) => tx.execute("INSERT INTO effects (what) VALUES ($1)", [what]),
    sql: (statement, ...values) => tx.execute(statement, values),
    once: (action, key) => tx.once(action, key),
    emit: async (type, key, body) => void (await tx.emit(type, key, body)),
    swallow: (inner) => step(inner, event, tx).catch(() => {}),
    first: (inner) => (event.attempts === 1 ? step(inner, event, tx) : true),
    raise: (message) => Promise.reject(new Error(message)),
    later: (seconds) => Promise.reject(new Later(seconds)),
    say,
    async wait(path) {
      while (!existsSync(path)) await setTimeout(10);
    },
    kill: () => process.kill(process.pid, "SIGKILL"),
    describe() {
      const { objectId, occurredAt, idempotencyKey, raw, ...rest } = event;
      say({
        ...rest,
        object_id: objectId,
        occurred_at: occurredAt && occurredAt / 1000,
        raw: new TextDecoder().decode(raw),
        idempotency_key: idempotencyKey,
      });
    },
  };
  return (await steps[name](...args)) !== false;
}

async function run(steps, event, tx) {
  for (const each of steps ?? []) if (!(await step(each, event, tx))) return;
}

for (const [name, { secret, options }] of Object.entries(app.sources)) {
  ledger.source(name, { secret: secret ?? undefined, ...inCamelCase(options) });
}
for (const { kind, source, types, consumer, options } of app.handlers) {
  ledger[kind](source, types, { consumer, ...inCamelCase(options) }, (event, tx) =>
    run(event.body?.steps, event, tx),
  );
}

const calls = {
  "/transaction": ({ steps }) => ledger.transaction((tx) => run(steps, {}, tx)).then(() => ({})),
  "/idempotent": async ({ action, scope, key, request, steps, result }) => ({
    result: await ledger.idempotent(action, scope, key, request, async (tx) => {
      await run(steps, {}, tx);
      return result;
    }),
  }),
};

const webhooks = ledger.nodeHandler();

async function serve(request, response) {
  if (!calls[request.url]) return webhooks(request, response);
  try {
    response.end(JSON.stringify(await calls[request.url](await json(request))));
  } catch (error) {
    const isKnown = [Conflict, InFlight, Expired].some((kind) => error instanceof kind);
    response.statusCode = isKnown ? 409 : 500;
    response.end(JSON.stringify({ error: isKnown ? error.name : error.message }));
  }
}

const worker = { concurrency: app.concurrency, batch: app.batch, leaseSeconds: app.lease };
const commands = {
  sync: async () => say(await ledger.sync({ roles: app.roles })),
  work: () => ledger.work({ ...worker, pollSeconds: app.poll }),
  drain: async () => say(await ledger.drain({ ...worker, seconds: app.seconds ?? undefined })),
  serve: () =>
    new Promise((resolve) => {
      const server = createServer(serve).on("close", resolve);
      server.listen(0, "127.0.0.1", () => say(server.address().port));
    }),
};
await commands[process.argv[2]]();
await close();
