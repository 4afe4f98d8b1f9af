// Stands between a handler and its connection, and notices the mistakes that would split its work
// from its job: a query that nobody awaits, a COMMIT of its own, and a query after the end.
import { setImmediate } from "node:timers/promises";
import { LedgerError, sqlstate } from "./errors.js";

// biome-ignore lint/suspicious/noExplicitAny: a wrapper passes on whatever its target takes and gives
export type Method = (...args: any[]) => any;

const NOT_CODE =
  /--.*|\/\*[\s\S]*?\*\/|\be'(?:[^'\\]|\\[\s\S]|'')*'|'[^']*'|"[^"]*"|(\$(?:[a-z_]\w*)?\$)[\s\S]*?\1/gi;
const ENDING =
  /(?:^|;)\s*(?:commit|end|abort|prepare\s+transaction|rollback(?!\s+(?:work\s+|transaction\s+)?to\b))\b/i;

function endsTransaction(text: string): boolean {
  if (!/\b(?:commit|end|abort|prepare|rollback)\b/i.test(text)) return false;
  return ENDING.test(text.replace(NOT_CODE, " ").replace(/\bbegin\s+atomic\b.*?;\s*end\b/gis, ""));
}

const AWAITS = new Set<unknown>(["then", "catch", "finally"]);
/** The other ways to put a lazy query to use: to stream it, or to build it into another. */
const USES = new Set<unknown>(
  "cursor forEach strings executed getSQL toSQL prepare requestTransaction".split(" "),
);

/** An object with some of its methods replaced. The others still run on the original. */
export function overlay<T extends object>(target: T, methods: Record<string, Method>): T {
  return new Proxy(target, {
    get(_, key) {
      const value = Reflect.get(target, key);
      if (typeof value !== "function" || key === "constructor") return value;
      if (Object.hasOwn(methods, key)) return methods[key as string];
      return new Proxy(value, { apply: (_, __, args) => value.apply(target, args) });
    },
  });
}

export class Guard {
  /** The last error from the server that was not merely the echo of an earlier one. */
  lastError: unknown;
  #open = true;
  #mistake: LedgerError | undefined;
  #unawaited = new Set<object>();
  #running = new Set<Promise<void>>();

  /** Throws unless the handler may send this now. */
  admit(text?: unknown): void {
    if (!this.#open) {
      throw new LedgerError(
        "this transaction has ended. Await all work before the handler returns, and do not keep tx.",
      );
    }
    if (typeof text === "string" && endsTransaction(text)) this.refuse();
  }

  /** Dooms the transaction, whether or not the handler catches this. */
  refuse(): never {
    this.admit();
    this.#mistake ??= new LedgerError(
      "a handler must not commit, roll back or release its transaction. Return to commit, or throw to roll back.",
    );
    throw this.#mistake;
  }

  /**
   * Gives the query back, and notes whether it is ever awaited. The queries of postgres.js, Drizzle
   * and Prisma do not run until then, and an unawaited `once` is truthy whatever its answer.
   */
  watch<T extends object>(query: T, mustRun = true): T {
    if (mustRun) this.#unawaited.add(query);
    const follow = <Step extends object>(step: Step): Step =>
      new Proxy(step, {
        get: (_, key) => {
          const value = Reflect.get(step, key);
          if (AWAITS.has(key) || USES.has(key)) this.#unawaited.delete(query);
          if (typeof value !== "function" || key === "constructor") return value;
          return (...args: unknown[]) => {
            if (AWAITS.has(key)) return (this.#run(step)[key as "then"] as Method)(...args);
            const next = value.apply(step, args);
            return next && typeof next === "object" && !USES.has(key) ? follow(next) : next;
          };
        },
      });
    return follow(query);
  }

  /** The same for a query that is sent at once. Every refusal becomes a rejection. */
  send<T>(text: unknown, start: () => Promise<T>): Promise<T> {
    try {
      this.admit(text);
    } catch (error) {
      const refusal = Promise.reject(error);
      // While the transaction is open, its failure reports this. Afterwards only the rejection can.
      if (this.#open) refusal.catch(() => {});
      return refusal;
    }
    const sent = this.#run(start()) as Promise<T>;
    const noted =
      (method: Method) =>
      (...args: unknown[]) => {
        this.#unawaited.delete(promise);
        return method.apply(sent, args);
      };
    // Not a native promise, since `await` would pass over its `then`.
    const promise: Promise<T> = Object.assign(Object.create(Promise.prototype), {
      // biome-ignore lint/suspicious/noThenProperty: it stands for a promise
      then: noted(sent.then),
      catch: noted(sent.catch),
      finally: noted(sent.finally),
    });
    this.#unawaited.add(promise);
    return promise;
  }

  #run(query: object): Promise<unknown> {
    const result = new Promise((resolve, reject) => {
      this.admit();
      (query as PromiseLike<unknown>).then(resolve, reject);
    });
    const settled = result.then(
      () => void this.#running.delete(settled),
      (error) => {
        this.#running.delete(settled);
        if ((sqlstate(error) ?? "25P02") !== "25P02") this.lastError = error;
      },
    );
    this.#running.add(settled);
    return result;
  }

  /** Runs a handler. When this settles, it has no query in flight and can send no more. */
  async around<T>(handler: () => T | Promise<T>): Promise<T> {
    try {
      const result = await handler();
      if (this.#mistake) throw this.#mistake;
      if (this.#unawaited.size || this.#running.size) {
        throw new LedgerError(
          "the handler returned without awaiting a query, so nothing is committed. Look for a missing await, or forEach(async ...).",
        );
      }
      return result;
    } finally {
      // Stray work runs to its end, to be rolled back. Refusing it would be an unhandled rejection.
      while (this.#open && this.#running.size) {
        await Promise.all(this.#running);
        await setImmediate();
      }
      this.close();
    }
  }

  close(): void {
    this.#open = false;
  }
}
