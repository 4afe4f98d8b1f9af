// What an application declares: its sources and its handlers.
import type { Transaction } from "./transaction.js";

/** Where the client writes. `console`, pino and winston all fit. */
export interface Logger {
  warn(message: string): void;
  error(message: string): void;
}

/** Besides the first two, these are the options of `webhook.add_source`, in camel case. */
export interface SourceOptions {
  /** The default is the source's name. */
  provider?: string;
  /** One, or several during a rotation. Only `sync()` needs it. */
  secret?: string | undefined | (string | undefined)[];
  testMode?: boolean;
  toleranceSeconds?: number | null;
  maxBodyBytes?: number | null;
  keepHeaders?: string[] | null;
  keepRejected?: number | null;
  replayGuard?: boolean | null;
  confirm?: boolean | null;
  paused?: boolean;
  accounts?: string[];
  eventId?: string | string[];
  url?: string;
  webhookId?: string;
  topicArns?: string[];
  signatureHeader?: string;
}

/** Besides `consumer`, these are the options of `webhook.subscribe`, in camel case. */
export interface HandlerOptions {
  /** The name under which its jobs are kept. Each consumer gets a job of its own for an event. */
  consumer: string;
  maxAttempts?: number | null;
  retryForSeconds?: number | null;
  ordered?: boolean;
  notify?: boolean;
  paused?: boolean;
  match?: Record<string, unknown> | null;
}

// biome-ignore lint/suspicious/noExplicitAny: as with JSON.parse, until a handler names its type
export type AnyBody = any;

export interface LedgerEvent<Body = AnyBody> {
  source: string;
  id: string;
  type: string | null;
  objectId: string | null;
  occurredAt: Date | null;
  /** The JSON, or a form's fields; null if it is neither. Read integers above 2^53 from `raw`. */
  body: Body;
  /** The exact bytes. */
  raw: Uint8Array;
  /** Those that option `keepHeaders` kept. They are not signed. */
  headers: Record<string, string>;
  /** 1 the first time. */
  attempts: number;
  /** For an `ordered` consumer, how this event stands to the last one completed for its object. */
  ordering: string | null;
  /** The same for every attempt at this job. Give it to the outside service that a task calls. */
  idempotencyKey: string;
}

export type Options = Record<string, unknown>;

export interface Source {
  provider: string;
  secrets: string[];
  options: Options;
}

export type Handler = { types: string[] } & (
  | { kind: "on"; run(event: LedgerEvent, tx: Transaction): unknown }
  | { kind: "task"; run(event: LedgerEvent): unknown }
);

export interface Subscription {
  consumer: string;
  source: string;
  options: Options;
  handlers: Handler[];
}

/** A row of the view `subscriptions`. */
export interface Subscribed extends Options {
  consumer: string;
  source: string | null;
  event_types: string[] | null;
}

/** The row that decides a subscription's jobs: the one that names its source, or else every source. */
export function governing(rows: Subscribed[], wanted: Subscription): Subscribed | undefined {
  const own = rows.filter((row) => row.consumer === wanted.consumer);
  return own.find((row) => row.source === wanted.source) ?? own.find((row) => row.source === null);
}

/** Whether one of the patterns, each of which may end in `*`, takes all that `type` does. */
export function covers(patterns: string[] | null, type: string): boolean {
  return (patterns ?? ["*"]).some((each) =>
    each.endsWith("*") ? type.startsWith(each.slice(0, -1)) : each === type,
  );
}

export const typesOf = ({ handlers }: Subscription): string[] =>
  handlers.flatMap((handler) => handler.types);

export function inSnakeCase(options: object): Options {
  return Object.fromEntries(
    Object.entries(options)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [name.replace(/[A-Z]/g, "_$&").toLowerCase(), value]),
  );
}
