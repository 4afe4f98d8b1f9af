// Claiming jobs, and taking one to its end.
import { Buffer } from "node:buffer";
import type { Handler, LedgerEvent, Logger } from "./declarations.js";
import { column, type Driver } from "./drivers/driver.js";
import { CommitUnknown, describe, frames, Later, sqlstate } from "./errors.js";
import { transact } from "./transaction.js";

export interface Job {
  consumer: string;
  receipt: string;
  event: LedgerEvent;
}

export const EXTEND = "webhook.extend_lease($1, $2::text::interval)";
export const interval = (seconds: number): string => `${seconds.toFixed(3)} seconds`;
export const nameOf = ({ consumer, event }: Job): string =>
  `the job of consumer "${consumer}" for event ${JSON.stringify(event.id)}`;

// A line for each part, which spares the server from escaping the body into JSON. None holds a line break.
const CLAIM = `
  SELECT concat(json_build_object(
    'receipt', receipt, 'source', source, 'id', event_id, 'type', event_type, 'objectId', object_id,
    'occurredAt', extract(epoch FROM occurred_at) * 1000, 'attempts', attempts, 'ordering', ordering,
    'headers', headers, 'idempotencyKey', idempotency_key),
    chr(10), payload, chr(10), encode(raw, 'hex'))
  FROM webhook.claim_raw_jobs($1, $2::text::int, $3::text::interval)
  UNION ALL SELECT current_setting('webhook_ledger.claim_again', true)`;

/** For a body that has no payload: it needs only parsing, or it is too large or too deep for one. */
function parsed(raw: Uint8Array): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(raw));
  } catch {
    return null;
  }
}

/** Due jobs, in one statement that commits by itself. */
export async function claim(driver: Driver, consumer: string, most: number, lease: number) {
  const { pool, repeated = pool } = driver;
  const rows = await column(repeated, CLAIM, consumer, String(most), interval(lease));
  const mayHaveMore = rows.pop() === "on";
  const jobs = rows.map((row): Job => {
    const [fields, payload, hex] = row.split("\n") as [string, string, string];
    const { receipt, ...event } = JSON.parse(fields);
    event.raw = Buffer.from(hex, "hex");
    event.body = payload ? JSON.parse(payload) : parsed(event.raw);
    event.occurredAt = event.occurredAt === null ? null : new Date(Number(event.occurredAt));
    return { consumer, receipt, event };
  });
  return { jobs, mayHaveMore };
}

export class Jobs {
  constructor(
    private readonly driver: Driver,
    private readonly logger: Logger,
  ) {}

  /** With `pinFor`, the handler's own transaction extends the lease, and so locks the job. */
  async run(job: Job, handler: Handler, pinFor?: number): Promise<"done" | "later" | "failed"> {
    const { event, receipt } = job;
    try {
      if (handler.kind === "task") {
        await handler.run(event);
        return (await this.#report(job, "webhook.complete_job($1)")) ? "done" : "failed";
      }
      await transact(this.driver, async ({ session, run, finish }) => {
        if (pinFor) await column(session, `SELECT ${EXTEND}::text`, receipt, interval(pinFor));
        await run((tx) => handler.run(event, tx));
        finish("webhook.complete_job($1)", receipt);
      });
      return "done";
    } catch (error) {
      if (error instanceof Later) {
        await this.postpone(job, error.seconds);
        return "later";
      }
      if (error instanceof CommitUnknown) {
        this.logger.error(`${nameOf(job)} is left to its lease: ${error.message}`);
        return "failed";
      }
      const said = describe(error).replaceAll("\0", "\ufffd").slice(0, 2000);
      const state = await this.#report(job, "webhook.fail_job($1, $2)", said);
      const fate = state === "dead" ? "failed, and is now dead" : "failed";
      this.logger.error(`${nameOf(job)} ${fate}: ${said}${frames(error)}`);
      return "failed";
    }
  }

  async postpone(job: Job, seconds: number): Promise<void> {
    await this.#report(job, "webhook.postpone_job($1, $2::text::interval)", interval(seconds));
  }

  /** Tells the ledger how a job ended. If that cannot be done, its lease brings it back. */
  async #report(job: Job, call: string, ...values: unknown[]): Promise<string | undefined> {
    try {
      return (await column(this.driver.pool, `SELECT ${call}::text`, job.receipt, ...values))[0];
    } catch (error) {
      const fate =
        sqlstate(error) === "WH409"
          ? "outlived its lease, and is no longer this worker's"
          : `is left to its lease: ${describe(error)}`;
      this.logger.warn(`${nameOf(job)} ${fate}`);
      return undefined;
    }
  }
}
