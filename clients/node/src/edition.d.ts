// The SQL edition. build.js writes the module from scripts/assemble.
export const VERSION: string;
export const SQL: string;
