// Brings the database up to what is declared, and takes nothing away.
import { isDeepStrictEqual } from "node:util";
import {
  covers,
  governing,
  type Options,
  type Source,
  type Subscribed,
  type Subscription,
  typesOf,
} from "./declarations.js";
import { column, type Driver, records, type Session } from "./drivers/driver.js";
import { sessionFor } from "./drivers/index.js";
import { describe, LedgerError, sqlstate } from "./errors.js";
import { APP, json, READ_COMMITTED } from "./transaction.js";

export type Level = "ingest" | "work" | "read" | "admin";

export interface SyncOptions {
  /** The levels to grant to each role, as in `{ app: ["ingest", "work"] }`. */
  roles?: Record<string, Level[]>;
  /** A migration's open transaction, to use in place of a new one. */
  connection?: object;
}

/** The SQL edition's file, for migration tools that want one. */
export async function installScript(): Promise<string> {
  return (await import("./edition.js")).SQL;
}

async function savepoint<T>(session: Session, body: (session: Session) => Promise<T>): Promise<T> {
  if (session.savepoint) return session.savepoint(body);
  await session.execute("SAVEPOINT webhook_ledger", []);
  try {
    return await body(session);
  } catch (error) {
    await session.execute("ROLLBACK TO webhook_ledger", []);
    throw error;
  } finally {
    await session.execute("RELEASE webhook_ledger", []);
  }
}

async function install(session: Session, notes: string[]): Promise<void> {
  const { SQL, VERSION } = await import("./edition.js");
  const [isOwner] = await records<boolean>(
    session,
    `SELECT (pg_get_userbyid(n.nspowner) = current_user)::text FROM pg_proc p
     JOIN pg_namespace n ON n.oid = p.pronamespace WHERE n.nspname = 'webhook' AND p.proname = 'version'`,
  );
  if (isOwner !== undefined) {
    const [version = "", edition] = await column(
      session,
      "SELECT unnest(ARRAY[version, edition]) FROM webhook.version()",
    );
    const age = version.localeCompare(VERSION, "en", { numeric: true });
    if (age > 0) {
      notes.push(`The ledger is release ${version}, newer than this client, and stays so.`);
      return;
    }
    if (edition === "native" && age < 0) {
      throw new LedgerError(
        `the extension is release ${version}, and this client needs ${VERSION}. Run ALTER EXTENSION webhook_ledger UPDATE first.`,
      );
    }
    // On the same release, the owner's run of the file mends privileges that a restore has lost.
    if (edition === "native" || (age === 0 && !isOwner)) return;
  }
  await session.execute(SQL, []);
}

/** The declared options that would change something. A pause is never ended. */
function changes(declared: Options, known: Options, what: string, notes: string[]): Options {
  if (known.paused) notes.push(`${what} is paused, and stays so.`);
  return Object.fromEntries(
    Object.entries(declared).filter(
      ([name, value]) =>
        !(name === "paused" && known.paused) && !isDeepStrictEqual(value, known[name] ?? null),
    ),
  );
}

async function syncSource(session: Session, name: string, source: Source, notes: string[]) {
  const { provider, secrets, options } = source;
  const [known] = await records<{ provider: string; options: Options }>(
    session,
    "SELECT to_json(s)::text FROM webhook.sources s WHERE source = $1",
    name,
  );
  if (!known) {
    const add = "SELECT webhook.add_source($1, $2, NULL, $3::text::jsonb)::text";
    await column(session, add, name, provider, json(options));
  } else if (known.provider !== provider) {
    throw new LedgerError(`its provider is ${known.provider}, which cannot change to ${provider}`);
  } else {
    const changed = changes(options, known.options, `Source "${name}"`, notes);
    if (Object.keys(changed).length) {
      const alter = "SELECT webhook.alter_source($1, $2::text::jsonb)::text";
      await column(session, alter, name, json(changed));
    }
  }

  const declared: string[] = [];
  for (const secret of secrets) {
    const add = (inner: Session) =>
      column(inner, "SELECT webhook.add_secret($1, $2)::text", name, secret);
    try {
      declared.push(...(await savepoint(session, add)));
    } catch (error) {
      if (sqlstate(error) !== "55000") throw error;
      notes.push(`A secret that is declared for source "${name}" is retired, and stays so.`);
    }
  }
  const active = await column(
    session,
    `SELECT secret_id::text FROM webhook.secrets
     WHERE source = $1 AND coalesce(retired_at > clock_timestamp(), true) ORDER BY secret_id`,
    name,
  );
  const others = active.filter((id) => !declared.includes(id));
  if (declared.length && others.length) {
    notes.push(`Source "${name}" keeps its other secrets, with ids ${others.join(", ")}.`);
  }
  if (active.length) return;
  const [isKeyless] = await records<boolean>(
    session,
    `SELECT (definition ? 'local' OR definition @> '{"key": "certificate"}')::text
     FROM webhook.providers WHERE provider = $1`,
    provider,
  );
  if (!isKeyless) {
    throw new LedgerError(
      "it would have no secret: the declared one is missing, empty or retired. Is its environment variable set?",
    );
  }
}

async function syncSubscription(
  session: Session,
  wanted: Subscription,
  known: Subscribed | undefined,
  notes: string[],
): Promise<void> {
  const what = `Consumer "${wanted.consumer}" of source "${wanted.source}"`;
  const {
    consumer: _,
    source,
    event_types: had = [],
    created_at: __,
    ...kept
  }: Partial<Subscribed> = known ?? {};
  const declared = typesOf(wanted);
  const added = declared.filter((type) => !covers(had, type));
  const changed = changes(wanted.options, kept, what, notes);
  const extra = (had ?? ["*"]).filter((type) => !covers(declared, type));
  if (extra.length) notes.push(`${what} keeps types with no handler here: ${extra.join(", ")}.`);
  if (!added.length && !Object.keys(changed).length) return;
  await column(
    session,
    `SELECT webhook.subscribe($1, $2, nullif(ARRAY(SELECT jsonb_array_elements_text($3::text::jsonb)), '{}'),
                              $4::text::jsonb)::text`,
    wanted.consumer,
    wanted.source,
    json(had ? [...had, ...added] : []),
    // Left out, `paused` stays as it is now, even if someone has changed it since we looked.
    json({ ...kept, paused: source === null ? kept.paused : undefined, ...changed }),
  );
}

export async function sync(
  driver: Driver,
  declaredSources: ReadonlyMap<string, Source>,
  subscriptions: Subscription[],
  { roles = {}, connection }: SyncOptions,
): Promise<string[]> {
  const sources = new Map(declaredSources);
  const notes: string[] = [];
  let step = "";

  async function apply(session: Session): Promise<void> {
    // The lock of the SQL edition's file: two deploys take turns.
    await column(session, "SELECT pg_advisory_xact_lock(2003332166, -1)::text");
    await install(session, notes);
    const hasApp = await column(
      session,
      "SELECT source FROM webhook.sources WHERE source = $1",
      APP,
    );
    if (!sources.has(APP) && !hasApp.length) {
      sources.set(APP, { provider: "local", secrets: [], options: {} });
    }
    for (const [name, source] of sources) {
      step = ` at source "${name}"`;
      await syncSource(session, name, source, notes);
    }
    const rows = await records<Subscribed>(
      session,
      "SELECT to_json(s)::text FROM webhook.subscriptions s",
    );
    const unused = new Set(rows);
    for (const wanted of subscriptions) {
      step = ` at consumer "${wanted.consumer}"`;
      const known = governing(rows, wanted);
      if (known) unused.delete(known);
      await syncSubscription(session, wanted, known, notes);
    }
    for (const { consumer, source } of unused) {
      const to = source === null ? "every source" : `source "${source}"`;
      notes.push(`Consumer "${consumer}" has no handler here, and stays subscribed to ${to}.`);
    }
    for (const [role, levels] of Object.entries(roles)) {
      step = ` at role "${role}"`;
      for (const level of levels) {
        const grant = "SELECT webhook.grant_access(quote_ident($1)::regrole, $2)::text";
        await column(session, grant, role, level);
      }
    }
    step = "";
  }

  const theirs = connection && sessionFor(connection);
  try {
    // A savepoint is refused outside a transaction, so that sync() cannot be done by halves.
    await (theirs
      ? savepoint(theirs, apply)
      : driver.transaction(READ_COMMITTED, (own) => apply(driver.session(own))));
  } catch (error) {
    throw new LedgerError(`sync() failed${step}: ${describe(error)}`, sqlstate(error));
  }
  return notes;
}
