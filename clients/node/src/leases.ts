// Keeps the leases of a worker's jobs alive, both those that run and those that wait their turn.
import type { Logger } from "./declarations.js";
import { column, type Driver } from "./drivers/driver.js";
import { describe, sqlstate } from "./errors.js";
import { EXTEND, interval, type Job, nameOf } from "./jobs.js";

interface Lease {
  /** By `performance.now()`, and never later than the database began it. */
  since: number;
  renewal?: Promise<boolean> | undefined;
}

export class Leases {
  readonly #held = new Map<Job, Lease>();
  readonly #timer: NodeJS.Timeout;

  constructor(
    private readonly driver: Driver,
    private readonly logger: Logger,
    private readonly seconds: number,
  ) {
    const renewAll = (): void => {
      for (const job of this.#held.keys()) void this.isOurs(job);
    };
    this.#timer = setInterval(renewAll, (seconds * 1000) / 6);
  }

  hold(job: Job, since: number): void {
    this.#held.set(job, { since });
  }

  /** Stops renewing a lease. It resolves when no renewal is under way. */
  async drop(job: Job): Promise<void> {
    const renewal = this.#held.get(job)?.renewal;
    this.#held.delete(job);
    await renewal;
  }

  /** Whether a job is safe to start. A lease that is a third gone is renewed first. */
  async isOurs(job: Job): Promise<boolean> {
    const lease = this.#held.get(job);
    if (!lease) return false;
    if (performance.now() - lease.since < (this.seconds * 1000) / 3) return true;
    lease.renewal ??= this.#renew(job, lease);
    return lease.renewal;
  }

  async #renew(job: Job, lease: Lease): Promise<boolean> {
    const began = performance.now();
    try {
      await column(this.driver.pool, `SELECT ${EXTEND}::text`, job.receipt, interval(this.seconds));
      lease.since = began;
      return true;
    } catch (error) {
      if (sqlstate(error) === "WH409") this.#held.delete(job);
      else this.logger.warn(`the lease of ${nameOf(job)} was not renewed: ${describe(error)}`);
      return false;
    } finally {
      lease.renewal = undefined;
    }
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
