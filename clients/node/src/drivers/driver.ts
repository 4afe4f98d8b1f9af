// What the client needs of a driver.
import type { Guard } from "../guard.js";

export type Row = Record<string, unknown>;

/** Something that runs statements. Values are always bound on the server. */
export interface Session {
  query(text: string, values: unknown[]): Promise<Row[]>;
  /** Gives the number of rows that it changed. */
  execute(text: string, values: unknown[]): Promise<number>;
  /** For a driver that must make its savepoints itself. */
  savepoint?<T>(body: (session: Session) => Promise<T>): Promise<T>;
}

export type Statement = [text: string, ...values: string[]];

/** What the client itself sends in a transaction. */
export interface Frame {
  /** Follows BEGIN. */
  first: string;
  /** These precede COMMIT, and none runs after one that fails. The body may add to them. */
  last?: Statement[];
  /** Called as COMMIT is sent. From then on, an error may leave the outcome unknown. */
  onCommit?(): void;
}

export interface Driver<Connection extends object = object> {
  /** Runs each statement by itself, on any connection. */
  readonly pool: Session;
  /** The same for a statement that is sent over and over, where the driver can make that cheaper. */
  readonly repeated?: Pick<Session, "query">;
  /** How many connections there are, where that is known. */
  readonly size?: number | undefined;
  /** Commits if `body` resolves, and otherwise rolls back. */
  transaction<T>(frame: Frame, body: (connection: Connection) => Promise<T>): Promise<T>;
  session(connection: Connection): Session;
  /** The connection as a handler gets it. */
  guarded(connection: Connection, guard: Guard): object | Promise<object>;
  /** Calls `heard` with each payload, and with none when it may have missed some. Gives a way to stop. */
  listen?(channel: string, heard: (payload?: string) => void): Promise<() => Promise<unknown>>;
}

/** For drivers that send BEGIN and COMMIT themselves. */
export async function framed<T>(
  session: Session,
  frame: Frame,
  body: () => Promise<T>,
): Promise<T> {
  await session.execute(frame.first, []);
  const result = await body();
  await leadUpToCommit(session, frame);
  return result;
}

export async function leadUpToCommit(session: Session, frame: Frame): Promise<void> {
  for (const [text, ...values] of frame.last ?? []) await session.execute(text, values);
  frame.onCommit?.();
}

/**
 * The only column of each row. The client's own statements take text or bytes and give text, so
 * that no parser, serializer or renaming of columns that an application has set can change them.
 */
export async function column(
  session: Pick<Session, "query">,
  text: string,
  ...values: unknown[]
): Promise<string[]> {
  return (await session.query(text, values)).map((row) => Object.values(row)[0] as string);
}

/** The same, for a column of JSON. */
export async function records<T>(
  session: Session,
  text: string,
  ...values: unknown[]
): Promise<T[]> {
  return (await column(session, text, ...values)).map((json) => JSON.parse(json));
}
