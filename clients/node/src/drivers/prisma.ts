// Prisma, through its interactive transactions. It cannot listen, so its workers only poll.
import type { Guard, Method } from "../guard.js";
import { type Driver, framed, type Row, type Session } from "./driver.js";

export interface Prisma {
  $queryRawUnsafe(text: string, ...values: unknown[]): Promise<Row[]>;
  $executeRawUnsafe(text: string, ...values: unknown[]): Promise<number>;
  $transaction<T>(body: (tx: Prisma) => Promise<T>, options: object): Promise<T>;
}

// By default Prisma rolls back after five seconds. A handler has as long as it needs.
const LIMITS = { maxWait: 30_000, timeout: 2 ** 31 - 1 };
const WRITES = /^(create|update|upsert|delete|\$executeRaw|\$queryRaw|\$transaction)/;

export function prismaSession(db: Prisma): Session {
  return {
    query: async (text, values) => await db.$queryRawUnsafe(text, ...values),
    execute: async (text, values) => await db.$executeRawUnsafe(text, ...values),
  };
}

/** Wraps the transaction, and each of its models. */
function guarded<T extends object>(target: T, guard: Guard, isModel = false): T {
  return new Proxy(target, {
    get(_, key) {
      const value = Reflect.get(target as object, key);
      if (typeof key !== "string" || key.startsWith("_") || key === "constructor") return value;
      if (typeof value !== "function") {
        return !isModel && value?.findMany ? guarded(value, guard, true) : value;
      }
      return (first: { strings?: string[] } | Method, ...rest: unknown[]) => {
        const isNested = key === "$transaction" && typeof first === "function";
        const strings = Reflect.get(Object(first), "strings") ?? [first].flat();
        guard.admit(key.includes("Raw") ? strings.join("?") : undefined);
        const argument = isNested ? (inner: object) => first(guarded(inner, guard)) : first;
        const result = value.call(target, argument, ...rest);
        return result?.then ? guard.watch(result, WRITES.test(key)) : result;
      };
    },
  });
}

export function prismaDriver(db: Prisma): Driver<Prisma> {
  return {
    pool: prismaSession(db),
    session: prismaSession,
    guarded,
    transaction: (frame, body) =>
      db.$transaction((tx) => framed(prismaSession(tx), frame, () => body(tx)), LIMITS),
  };
}
