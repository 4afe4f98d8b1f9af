import { isDeepStrictEqual } from "node:util";
import {
  type AnyBody,
  covers,
  type Handler,
  type HandlerOptions,
  inSnakeCase,
  type LedgerEvent,
  type Logger,
  type Source,
  type SourceOptions,
  type Subscription,
  typesOf,
} from "./declarations.js";
import type { Driver } from "./drivers/driver.js";
import { type ConnectionOf, type Database, driverFor } from "./drivers/index.js";
import { type FetchHandler, fetchHandler, type NodeHandler, nodeHandler } from "./http.js";
import { type IdempotentOptions, idempotent } from "./idempotent.js";
import { type Answer, type RawBody, type RequestHeaders, receive } from "./receive.js";
import { type SyncOptions, sync } from "./sync.js";
import { type Transaction, text, transact } from "./transaction.js";
import { type DrainOptions, Worker, type WorkOptions } from "./worker.js";

export interface LedgerOptions {
  /** The default is `console`. */
  logger?: Logger;
}

/** The default of option `max_body_bytes`, which a receiver's role cannot read. */
const MAX_BODY_BYTES = 4 * 1024 * 1024;

/** An application's sources and handlers, and the database in which their events are kept. */
export class Ledger<Db extends Database = Database> {
  /** @internal */
  readonly driver: Driver;
  /** @internal */
  readonly sources = new Map<string, Source>();
  readonly #subscriptions: Subscription[] = [];
  readonly #logger: Logger;

  /** It connects only when it is used. The database stays yours to close. */
  constructor(db: Db, { logger = console }: LedgerOptions = {}) {
    this.driver = driverFor(db);
    // Not enumerable, so that printing a ledger shows no secret and no password.
    Object.defineProperties(this, {
      driver: { enumerable: false },
      sources: { enumerable: false },
    });
    this.#logger = {
      warn: (message) => logger.warn(`webhook-ledger: ${message}`),
      error: (message) => logger.error(`webhook-ledger: ${message}`),
    };
  }

  /** Declares a source, which `sync()` makes. */
  source(name: string, { provider = name, secret, ...options }: SourceOptions = {}): void {
    if (this.sources.has(text("name", name)))
      throw new TypeError(`source "${name}" is declared twice`);
    const secrets = [secret].flat().flatMap((each) => each || []);
    this.sources.set(name, { provider, secrets, options: inSnakeCase(options) });
  }

  /** Declares a handler whose work in `tx` commits together with its job, or not at all. */
  on<Body = AnyBody>(
    source: string,
    types: string | readonly string[],
    options: HandlerOptions,
    run: (event: LedgerEvent<Body>, tx: Transaction<ConnectionOf<Db>>) => unknown,
  ): void {
    this.#declare(source, options, { kind: "on", types: [types].flat(), run });
  }

  /**
   * Declares a handler for calls to the outside. No transaction is open, and it may run more than
   * once, so pass on `event.idempotencyKey`.
   */
  task<Body = AnyBody>(
    source: string,
    types: string | readonly string[],
    options: HandlerOptions,
    run: (event: LedgerEvent<Body>) => unknown,
  ): void {
    this.#declare(source, options, { kind: "task", types: [types].flat(), run });
  }

  #declare(source: string, given: HandlerOptions, handler: Handler): void {
    if (typeof handler.run !== "function" || !handler.types.length) {
      throw new TypeError(`expected ${handler.kind}(source, types, { consumer }, handler)`);
    }
    const { consumer, ...rest } = given;
    const options = inSnakeCase(rest);
    text("source", source);
    const what = `consumer "${text("consumer", consumer)}" of source "${source}"`;
    for (const type of handler.types) text("each type", type);
    const known = this.#subscriptions.find((s) => s.consumer === consumer && s.source === source);
    if (!known) {
      this.#subscriptions.push({ consumer, source, options, handlers: [handler] });
      return;
    }
    const taken =
      handler.types.find((type) => covers(typesOf(known), type)) ??
      typesOf(known).find((type) => covers(handler.types, type));
    if (taken)
      throw new TypeError(`${what} has two handlers for ${taken}: give each its own consumer`);
    for (const [name, value] of Object.entries(options)) {
      if (name in known.options && !isDeepStrictEqual(value, known.options[name])) {
        throw new TypeError(`${what} has two values for option ${name}`);
      }
    }
    Object.assign(known.options, options);
    known.handlers.push(handler);
  }

  /**
   * Installs or updates the ledger, and makes what is declared, in one transaction. Run it at deploy,
   * as the owner. It takes nothing away, and both logs and gives a list of what it left.
   */
  async sync(options: SyncOptions = {}): Promise<string[]> {
    const notes = await sync(this.driver, this.sources, this.#subscriptions, options);
    for (const note of notes) this.#logger.warn(note);
    return notes;
  }

  /** Verifies and records a delivery, and gives the answer once that has committed. It never throws. */
  receive(source: string, body: RawBody, headers: RequestHeaders): Promise<Answer> {
    return this.#receive(source, body, headers);
  }

  readonly #receive = (source: string, body: unknown, headers: RequestHeaders): Promise<Answer> => {
    const maxBytes = Number(this.sources.get(source)?.options.max_body_bytes ?? MAX_BODY_BYTES);
    return receive({ driver: this.driver, logger: this.#logger, maxBytes }, source, body, headers);
  };

  /** From a Fetch `Request` to its `Response`. With no source, the end of the path names it. */
  handler(source?: string): FetchHandler {
    return fetchHandler(this.#receive, source);
  }

  /** The same for Express and `node:http`. Put it before any middleware that parses the body. */
  nodeHandler(source?: string): NodeHandler {
    return nodeHandler(this.#receive, source);
  }

  /** Runs jobs until `signal` aborts or, if there is none, until SIGTERM or SIGINT. */
  async work(options: WorkOptions = {}): Promise<void> {
    const stopper = new AbortController();
    const stop = (): void => stopper.abort();
    const signal = options.signal ?? stopper.signal;
    const worker = new Worker(this.driver, this.#logger, this.#subscriptions, "work", {
      ...options,
      signal,
    });
    const names = options.signal ? [] : ["SIGTERM", "SIGINT"];
    for (const name of names) process.once(name, stop);
    try {
      await worker.run();
    } finally {
      for (const name of names) process.off(name, stop);
    }
  }

  /** Runs the jobs that are due, and gives the number that it completed. */
  async drain(options: DrainOptions = {}): Promise<number> {
    return new Worker(this.driver, this.#logger, this.#subscriptions, "drain", options).run();
  }

  /** A transaction outside any job. Inside a handler, use the handler's own `tx` instead. */
  transaction<T>(work: (tx: Transaction<ConnectionOf<Db>>) => T | Promise<T>): Promise<T> {
    return transact<ConnectionOf<Db>, T>(this.driver, ({ run }) => run(work));
  }

  /**
   * Runs `work` once for a caller's key, and gives its result, by way of JSON, to that call and to
   * every repeat. `scope` is the caller. Throws `Conflict` for another `request` with the same key,
   * `InFlight` while a rival is running, and `Expired` if the result was purged.
   */
  idempotent<T>(
    action: string,
    scope: string,
    key: string,
    request: unknown,
    work: (tx: Transaction<ConnectionOf<Db>>) => T | Promise<T>,
    options: IdempotentOptions = {},
  ): Promise<T> {
    return idempotent(this.driver, { ...options, action, scope, key, request }, work);
  }
}
