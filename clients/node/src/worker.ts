// The worker's loop: claim a batch, run it a few jobs at a time, and wait for more.
import {
  covers,
  governing,
  type Logger,
  type Subscribed,
  type Subscription,
  typesOf,
} from "./declarations.js";
import { column, type Driver, records } from "./drivers/driver.js";
import { cleaned, describe, LedgerError, sqlstate, wasRefused } from "./errors.js";
import { claim, type Job, Jobs, nameOf } from "./jobs.js";
import { Leases } from "./leases.js";

interface CommonOptions {
  /** Whose jobs to run. The default is every consumer that has a handler. */
  consumers?: string[];
  /** How many jobs run at once. The default is 1. One of the pool's connections is kept for leases. */
  concurrency?: number;
  /** The most jobs in one claim. The default is 10 for each that runs at once. */
  batch?: number;
  /** How long a dead worker's jobs wait. A live one renews its leases. The default is 60. */
  leaseSeconds?: number;
  /** Stops it: running jobs finish, and the rest are given back. */
  signal?: AbortSignal;
}

export interface WorkOptions extends CommonOptions {
  /** How long to wait when no job is due. The default is 1. */
  pollSeconds?: number;
}

export interface DrainOptions extends CommonOptions {
  /** No job starts after this time. */
  seconds?: number;
}

/** How long a job waits for a deploy that has its handler. */
const NO_HANDLER_SECONDS = 60;
/** A timer holds no more. */
const MOST_SECONDS = 24 * 86_400;

function number(name: string, value: number, least: number, most: number, whole = false): number {
  if (value >= least && value <= most && (whole ? Number.isInteger : Number.isFinite)(value)) {
    return value;
  }
  throw new RangeError(`${name} must be a ${whole ? "whole " : ""}number from ${least} to ${most}`);
}

export class Worker {
  readonly #jobs: Jobs;
  readonly #subscriptions: Subscription[];
  readonly #consumers: string[];
  readonly #concurrency: number;
  readonly #batch: number;
  readonly #lease: number;
  readonly #poll: number;
  readonly #deadline: number;
  readonly #waiting: Job[] = [];
  readonly #running = new Set<Promise<unknown>>();
  /** Claims that are made beside the running jobs, while there is a backlog. */
  readonly #claims = new Set<Promise<unknown>>();
  /** The jobs that this drain has postponed. It gives each one try, so that it ends. */
  readonly #postponed = new Set<string>();
  #completed = 0;
  #hasBacklog = false;
  #mustPin = false;
  #wasWoken = false;
  #endNap: (() => void) | undefined;

  constructor(
    private readonly driver: Driver,
    private readonly logger: Logger,
    declared: Subscription[],
    private readonly mode: "work" | "drain",
    private readonly options: WorkOptions & DrainOptions,
  ) {
    const known = declared.map(({ consumer }) => consumer);
    this.#consumers = [...new Set(options.consumers ?? known)];
    const unknown = this.#consumers.find((consumer) => !known.includes(consumer));
    if (unknown !== undefined || !this.#consumers.length) {
      const whose = unknown === undefined ? "" : ` for consumer "${unknown}"`;
      throw new LedgerError(`there is no handler${whose}: call on() or task() first`);
    }
    this.#subscriptions = declared.filter(({ consumer }) => this.#consumers.includes(consumer));
    const wanted = number("concurrency", options.concurrency ?? 1, 1, 1000, true);
    this.#concurrency = Math.min(wanted, Math.max(1, (driver.size ?? Infinity) - 1));
    if (this.#concurrency < wanted) {
      logger.warn(`concurrency is ${this.#concurrency}, since the pool's size is ${driver.size}`);
    }
    this.#batch = number("batch", options.batch ?? Math.min(10 * wanted, 1000), 1, 1000, true);
    this.#lease = number("leaseSeconds", options.leaseSeconds ?? 60, 0.1, MOST_SECONDS);
    this.#poll = number("pollSeconds", options.pollSeconds ?? 1, 0.001, MOST_SECONDS);
    const { seconds = MOST_SECONDS } = options;
    this.#deadline =
      mode === "drain"
        ? performance.now() + 1000 * number("seconds", seconds, 0, MOST_SECONDS)
        : Infinity;
    this.#jobs = new Jobs(driver, logger);
  }

  /** Gives the number of jobs that it completed. */
  async run(): Promise<number> {
    const leases = new Leases(this.driver, this.logger, this.#lease);
    let unlisten: (() => Promise<unknown>) | undefined;
    this.options.signal?.addEventListener("abort", this.#wake);
    try {
      const notifies = await this.#persist(() => this.#check());
      if (notifies && this.mode === "work") {
        const heard = (consumer?: string): void => {
          if (consumer === undefined || this.#consumers.includes(consumer)) this.#wake();
        };
        unlisten = await this.driver.listen?.("webhook_jobs", heard).catch((error) => {
          this.logger.warn(`the worker cannot listen, and only polls: ${describe(error)}`);
          return undefined;
        });
      }
      await this.#loop(leases);
    } finally {
      await Promise.all(this.#claims);
      for (const job of this.#waiting) {
        await leases.drop(job);
        await this.#jobs.postpone(job, 0);
      }
      await Promise.allSettled(this.#running);
      leases.stop();
      this.options.signal?.removeEventListener("abort", this.#wake);
      await unlisten?.().catch(() => {});
    }
    return this.#completed;
  }

  /** Refuses to start without its subscriptions. Gives whether any of them notifies. */
  async #check(): Promise<boolean> {
    const { pool } = this.driver;
    const all = "SELECT to_json(s)::text FROM webhook.subscriptions s";
    const rows = await records<Subscribed>(pool, all).catch((error) => {
      if (sqlstate(error) !== "42P01") throw error;
      throw new LedgerError("this database has no ledger. Run ledger.sync() first.", "42P01");
    });
    for (const wanted of this.#subscriptions) {
      const row = governing(rows, wanted);
      const missing = typesOf(wanted).filter((type) => !row || !covers(row.event_types, type));
      if (!missing.length) continue;
      throw new LedgerError(
        `consumer "${wanted.consumer}" is not subscribed to ${missing.join(", ")} of source "${wanted.source}". Run ledger.sync() first.`,
        "55000",
      );
    }
    // Above READ COMMITTED, a renewal from another connection would fail the handler's transaction.
    const [isolation] = await column(
      pool,
      "SELECT current_setting('default_transaction_isolation')",
    );
    this.#mustPin = !isolation?.startsWith("read ");
    return this.#subscriptions.some((wanted) => governing(rows, wanted)?.notify);
  }

  async #loop(leases: Leases): Promise<void> {
    while (!this.#isStopping) {
      const free = this.#concurrency - this.#running.size;
      const job = free && this.#waiting.shift();
      if (job) {
        this.#watch(this.#running, this.#start(job, leases));
        continue;
      }
      // Several lanes would all stand idle during a claim, so it is made with half a batch still to go.
      const ahead = this.#concurrency > 1 ? this.#batch >> 1 : 0;
      const coming = this.#waiting.length + this.#claims.size * this.#batch;
      if (this.#hasBacklog && coming < free + ahead) {
        // Whatever makes this claim fail is left for the one below to meet and report.
        const claimed = this.#claim(leases).catch(() => (this.#hasBacklog = false));
        this.#watch(this.#claims, claimed);
        continue;
      }
      if (!free || this.#claims.size) {
        await this.#nap(this.#poll);
        continue;
      }
      // A job that is still running may emit another.
      const wasIdle = !this.#running.size;
      this.#wasWoken = false;
      if (await this.#persist(() => this.#claim(leases))) continue;
      if (wasIdle && this.mode === "drain") return;
      await this.#nap(this.#poll);
    }
  }

  /** Keeps `work` in the set until it ends, and then wakes the loop. */
  #watch(set: Set<Promise<unknown>>, work: Promise<unknown>): void {
    const watched = work.finally(() => {
      set.delete(watched);
      this.#wake();
    });
    set.add(watched);
  }

  /** Claims for each consumer in turn, until one has work. Gives false if none has. */
  async #claim(leases: Leases): Promise<boolean> {
    for (let left = this.#consumers.length; left > 0; left--) {
      const consumer = this.#consumers.shift() as string;
      this.#consumers.push(consumer);
      const since = performance.now();
      const { jobs, mayHaveMore } = await claim(this.driver, consumer, this.#batch, this.#lease);
      this.#hasBacklog = jobs.length === this.#batch;
      for (const job of jobs) {
        if (this.#postponed.has(job.event.idempotencyKey)) {
          this.#hasBacklog = false;
          await this.#jobs.postpone(job, 0);
        } else {
          leases.hold(job, since);
          this.#waiting.push(job);
        }
      }
      if (this.#waiting.length || mayHaveMore) return true;
    }
    return false;
  }

  async #start(job: Job, leases: Leases): Promise<void> {
    const { source, type, idempotencyKey } = job.event;
    const handler = this.#subscriptions
      .find((each) => each.consumer === job.consumer && each.source === source)
      ?.handlers.find(({ types }) => covers(types, type ?? ""));
    if (!handler) {
      this.logger.warn(
        `${nameOf(job)} is postponed: no handler takes type ${JSON.stringify(type)}`,
      );
      await this.#jobs.postpone(job, NO_HANDLER_SECONDS);
    } else if (await leases.isOurs(job)) {
      const pins = this.#mustPin && handler.kind === "on";
      if (pins) await leases.drop(job);
      const outcome = await this.#jobs.run(job, handler, pins ? this.#lease : undefined);
      if (outcome === "done") this.#completed++;
      if (outcome === "later" && this.mode === "drain") this.#postponed.add(idempotencyKey);
    }
    await leases.drop(job);
  }

  /** Tries again after a lost race and, in `work`, until the database is back or it must stop. */
  async #persist<T>(step: () => Promise<T>): Promise<T | undefined> {
    for (let pause = 0.1; !this.#isStopping; pause = Math.min(2 * pause, 5)) {
      try {
        return await step();
      } catch (error) {
        const code = sqlstate(error) ?? "";
        if (code === "40001") continue;
        // A full server, a timeout, or a standby that has yet to be promoted.
        const mayPass = !wasRefused(error) || /^(40|53|55P03|57|25006)/.test(code);
        if (this.mode === "drain" || !mayPass) throw cleaned(error);
        this.logger.error(`the worker will try the database again: ${describe(error)}`);
        await this.#nap(pause);
      }
    }
    return undefined;
  }

  get #isStopping(): boolean {
    return this.options.signal?.aborted || performance.now() >= this.#deadline;
  }

  readonly #wake = (): void => {
    this.#wasWoken = true;
    this.#endNap?.();
  };

  async #nap(seconds: number): Promise<void> {
    if (!this.#wasWoken && !this.#isStopping) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#endNap = resolve;
        timer = setTimeout(resolve, seconds * 1000);
      });
      clearTimeout(timer);
    }
    this.#wasWoken = false;
  }
}
