// node-postgres.
import { createHash } from "node:crypto";
import { sqlstate } from "../errors.js";
import { type Guard, type Method, overlay } from "../guard.js";
import {
  type Driver,
  type Frame,
  leadUpToCommit,
  type Row,
  type Session,
  type Statement,
} from "./driver.js";

export interface Queryable {
  query(
    text: string | { name: string; text: string },
    values?: unknown[],
  ): Promise<{ rows: Row[]; rowCount: number | null }>;
  on(event: string, listener: Method): unknown;
  off(event: string, listener: Method): unknown;
}

/** What a query writes its messages to. */
type Wire = Record<"parse" | "bind" | "execute" | "sync", Method> & {
  stream: { cork?(): void; uncork?(): void };
};

interface PoolClient extends Queryable {
  /** pg-native has none. */
  connection?: Wire;
  release(destroy: boolean): void;
}

export interface Pool extends Queryable {
  connect(): Promise<PoolClient>;
  options: { max?: number };
  Client: new (options: object) => Queryable & { connect(): Promise<void>; end(): Promise<void> };
}

// An `error` event with no listener ends the process. The next query reports the loss anyway.
const ignore = (): void => {};

export function pgSession(client: Queryable): Session {
  // Several statements in one string give a list of results.
  const last = async (text: string, values: unknown[]) =>
    [await client.query(text, values)].flat().at(-1);
  return {
    query: async (text, values) => (await last(text, values))?.rows ?? [],
    execute: async (text, values) => (await last(text, values))?.rowCount ?? 0,
  };
}

/** Prepares its statements, until it meets a pooler that does not keep track of them. */
function preparing(pool: Pool): Pick<Session, "query"> {
  let mayPrepare = true;
  return {
    async query(text, values) {
      if (mayPrepare) {
        // Behind such a pooler the name may find another program's statement, which must be the same one.
        const name = `webhook_ledger_${createHash("sha256").update(text).digest("base64url")}`;
        try {
          return (await pool.query({ name, text }, values)).rows;
        } catch (error) {
          // The name is unknown or taken, so nothing has run.
          if (!["26000", "42P05"].includes(sqlstate(error) ?? "")) throw error;
          mayPrepare = false;
        }
      }
      return (await pool.query(text, values)).rows;
    },
  };
}

/** Sends the last statements and COMMIT in one round trip. After one that fails, the server skips the rest. */
async function commit(client: PoolClient, frame: Frame): Promise<unknown> {
  if (!client.connection) {
    await leadUpToCommit(pgSession(client), frame);
    return client.query("COMMIT");
  }
  const statements: Statement[] = [...(frame.last ?? []), ["COMMIT"]];
  const submit = (wire: Wire): void => {
    frame.onCommit?.();
    wire.stream.cork?.();
    for (const [text, ...values] of statements) {
      wire.parse({ text });
      wire.bind({ values });
      wire.execute({});
    }
    wire.sync();
    wire.stream.uncork?.();
  };
  return new Promise((resolve, reject) => {
    // The driver's own class, so that its timeouts and tracers treat this as any other query.
    const Query = Reflect.get(client.constructor, "Query");
    const text = statements.map(([each]) => each).join("; ");
    const query = new Query(text, (error: unknown) => (error ? reject(error) : resolve(null)));
    client.query(Object.assign(query, { submit, handleDataRow: ignore }));
  });
}

export function pgDriver(pool: Pool): Driver<PoolClient> {
  pool.off("error", ignore);
  pool.on("error", ignore);
  return {
    pool: pgSession(pool),
    repeated: preparing(pool),
    size: pool.options.max,
    session: pgSession,

    async transaction<T>(frame: Frame, body: (client: PoolClient) => Promise<T>) {
      const client = await pool.connect();
      client.on("error", ignore);
      let broken = false;
      try {
        await client.query(`BEGIN; ${frame.first}`);
        const result = await body(client);
        await commit(client, frame);
        return result;
      } catch (error) {
        broken = await client.query("ROLLBACK").then(
          () => false,
          () => true,
        );
        throw error;
      } finally {
        if (!broken) client.off("error", ignore);
        client.release(broken);
      }
    },

    guarded: (client: PoolClient, guard: Guard) =>
      overlay(client, {
        release: () => guard.refuse(),
        end: () => guard.refuse(),
        query(query, ...rest) {
          const text = query?.text ?? query;
          const start = () => (client.query as Method)(query, ...rest);
          const givesPromise =
            !query?.submit && !query?.callback && typeof rest.at(-1) !== "function";
          if (givesPromise) return guard.send(text, start);
          guard.admit(text);
          return start();
        },
      }),

    // On a connection outside the pool, which may have none to spare.
    async listen(channel, heard) {
      let client: InstanceType<Pool["Client"]>;
      let retry: NodeJS.Timeout | undefined;
      const open = async (): Promise<void> => {
        client = new pool.Client(pool.options);
        client.on("error", ignore);
        client.on("notification", ({ payload }) => heard(payload));
        client.on("end", reopen);
        await client.connect();
        await client.query(`LISTEN ${channel}`);
        heard();
      };
      const start = (): void => void open().catch(() => client.end().catch(ignore));
      const reopen = (): void => {
        retry = setTimeout(start, 1000);
      };
      start();
      return () => {
        clearTimeout(retry);
        client.off("end", reopen);
        return client.end();
      };
    },
  };
}
