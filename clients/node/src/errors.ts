// The client's errors, and how any error is put into words without the values that a driver quotes.

/** An error of the client or of the database. It holds no query parameter. */
export class LedgerError extends Error {
  override name = "LedgerError";
  /** The SQLSTATE, if the database raised it. */
  readonly code: string | undefined;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}

/** The key was used before, for another request, fingerprint or body. */
export class Conflict extends LedgerError {
  override name = "Conflict";
}

/** Another call with this key is still running. Try again shortly. */
export class InFlight extends LedgerError {
  override name = "InFlight";
}

/** The work for this key was done, and its result has since been purged. */
export class Expired extends LedgerError {
  override name = "Expired";
}

/** COMMIT got no answer, so the transaction may or may not have committed. */
export class CommitUnknown extends LedgerError {
  override name = "CommitUnknown";
}

/** Throw it from a handler to roll back and run again later. The attempt does not count. */
export class Later extends Error {
  override name = "Later";
  readonly seconds: number;

  constructor(seconds: number) {
    if (!(seconds >= 0 && seconds <= 30 * 86_400)) {
      throw new RangeError("Later takes a number of seconds, from zero to 30 days");
    }
    super(`postponed for ${seconds} s`);
    this.seconds = seconds;
  }
}

/** The parts of an error from node-postgres, postgres.js, PGlite, Drizzle or Prisma. */
interface Raised {
  name?: string;
  message?: string;
  code?: string;
  severity?: string;
  detail?: string;
  hint?: string;
  params?: unknown;
  cause?: Raised;
  originalCode?: string;
  originalMessage?: string;
  kind?: string;
  meta?: { driverAdapterError?: Raised; modelName?: string };
}

/** What the server said, however deep an ORM has wrapped it. */
function fromServer(error: unknown): Raised | undefined {
  let raised = error as Raised | undefined;
  for (let depth = 0; raised && depth < 5; depth++) {
    if (raised.originalCode) {
      return { ...raised, code: raised.originalCode, message: raised.originalMessage };
    }
    if (raised.code && (raised.severity || raised instanceof LedgerError)) return raised;
    raised = raised.meta?.driverAdapterError ?? raised.cause;
  }
  return undefined;
}

export function sqlstate(error: unknown): string | undefined {
  return fromServer(error)?.code;
}

/** Whether the server refused a statement and carried on. Otherwise the statement's fate is unknown. */
export function wasRefused(error: unknown): boolean {
  return !/^(08|57P|58|XX)/.test(sqlstate(error) ?? "08");
}

const unquoted = (text: string): string => text.replace(/["'].*["']/s, '"..."');

/** One line for a log or a job's error. */
export function describe(error: unknown): string {
  if (error instanceof LedgerError) return error.message;
  if (!(error instanceof Error)) {
    return typeof error === "string" ? error : "something other than an Error was thrown";
  }
  const server = fromServer(error);
  if (server instanceof LedgerError) return server.message;
  if (server) {
    const { code = "", message = "", detail, hint } = server;
    // A detail can show a whole row, and these messages quote the value that was refused.
    if (/^(22(?!023)|42601|42602)/.test(code)) return `${code}: ${unquoted(message)}`;
    const advice = /^(WH|22023|42501|42704|42710|55)/.test(code) ? [detail, hint] : [];
    const said = code === "22023" && !hint ? unquoted(message) : message;
    return [`${code}: ${said}`, advice.filter(Boolean).join(" ")].filter(Boolean).join(". ");
  }
  const { name, message, code, params, cause, meta } = error as Raised & Error;
  // Drizzle lists a query's parameters, Prisma its arguments, and JSON.parse quotes its input.
  if (params !== undefined && cause) return describe(cause);
  if (name.startsWith("PrismaClient")) {
    const facts = [name, code, meta?.modelName, meta?.driverAdapterError?.cause?.kind];
    return facts.filter(Boolean).join(" ");
  }
  const quotes = name === "SyntaxError" || String(code).startsWith("ERR_INVALID_ARG");
  return `${name}: ${(quotes ? unquoted(message) : message) || code || ""}`;
}

/** Where an error was thrown, without its message. */
export function frames(error: unknown): string {
  if (!(error instanceof Error) || error instanceof LedgerError) return "";
  const stack = error.stack?.replace(error.message, "") ?? "";
  return stack.match(/\n {4}at .*/g)?.join("") ?? "";
}

/** A driver's error as one of ours. The original is dropped, since it holds the parameters. */
export function cleaned(error: unknown): LedgerError {
  if (error instanceof LedgerError) return error;
  const code = sqlstate(error);
  return new (code === "WH409" ? Conflict : LedgerError)(describe(error), code);
}

export function rethrow(error: unknown): never {
  throw cleaned(error);
}
