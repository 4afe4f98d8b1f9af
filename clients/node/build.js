// Compiles src/ into dist/, and adds the SQL edition as a module, which bundlers can follow.
import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";

process.chdir(import.meta.dirname);
const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const sql = execFileSync("../../scripts/assemble", ["plain"], { encoding: "utf8" });
if (!sql.startsWith(`-- webhook_ledger ${version},`)) {
  throw new Error(`package.json has version ${version}, and Cargo.toml has another`);
}

rmSync("dist", { recursive: true, force: true });
execFileSync("node_modules/.bin/tsc", { stdio: "inherit" });
writeFileSync(
  "dist/edition.js",
  `export const VERSION = ${JSON.stringify(version)};\nexport const SQL = ${JSON.stringify(sql)};\n`,
);
copyFileSync("../../LICENSE", "LICENSE");
