use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::database::{Level, open, rows};
use crate::terminal::{say, say_json};
use crate::words::count;

pub const FINDINGS: &str = "SELECT * FROM webhook.doctor() ORDER BY severity, problem";

/// Check the ledger, and say what needs attention
///
/// It fails if it finds an error. Warnings alone do not fail it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger doctor
  webhook-ledger doctor --json | jq -r '.[].problem'")]
pub struct Args {
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Finding {
    pub severity: String,
    problem: String,
    hint: String,
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Read).await?;
    let findings: Vec<Finding> = rows(&mut db, FINDINGS, &[]).await?;
    if args.json {
        say_json(&findings)?;
    } else if findings.is_empty() {
        say("Nothing needs attention.")?;
    } else {
        for Finding { severity, problem, hint } in &findings {
            say(format!("{severity}: {problem}"))?;
            say(format!("  {hint}"))?;
        }
    }
    let errors = findings.iter().filter(|finding| finding.severity == "error").count();
    ensure!(errors == 0, "the ledger has {}", count(errors as i64, "error"));
    Ok(())
}
