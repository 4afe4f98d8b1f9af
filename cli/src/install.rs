use std::io::{Write, stdout};

use anyhow::Result;

use crate::address::Address;
use crate::database::{VERSION, connect, installed};
use crate::terminal::{explain, hinted, say};

const SQL_EDITION: &str = include_str!(concat!(env!("OUT_DIR"), "/webhook_ledger.sql"));

/// Install the ledger in the database, or update it
///
/// This is the SQL edition, which needs no superuser. The role that installs it becomes its owner.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger install
  webhook-ledger install --print > migrations/0007_ledger.sql")]
pub struct Args {
    /// Print the SQL, and connect to nothing
    #[arg(long)]
    pub print: bool,
    /// Update even where a new default changes what an existing source does
    #[arg(long, conflicts_with = "print")]
    accept_defaults: bool,
}

pub fn print() -> Result<()> {
    Ok(stdout().write_all(SQL_EDITION.as_bytes())?)
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = connect(&address).await?;
    let before = installed(&mut db).await?;
    if let Some(native) = before.as_ref().filter(|ledger| ledger.edition == "native") {
        native.require_current()?;
        return say(format!("The native edition is installed, at {}.", native.version));
    }
    if args.accept_defaults {
        sqlx::raw_sql("SET webhook_ledger.accept_defaults = on").execute(&mut db).await?;
    }
    sqlx::raw_sql(SQL_EDITION).execute(&mut db).await.map_err(|error| {
        let is_denied =
            error.as_database_error().and_then(|e| e.code()).is_some_and(|c| c == "42501");
        match explain(&error.into()) {
            (problem, _) if is_denied => {
                hinted(problem, "Connect as the database's owner, or as a role with CREATE on it.")
            }
            (problem, Some(hint)) if hint.contains("accept_defaults") => {
                hinted(problem, hint + " `webhook-ledger install --accept-defaults` sets that.")
            }
            (problem, hint) => hinted(problem, hint.unwrap_or("Run this again.".into())),
        }
    })?;
    match before {
        None => say(format!(
            "Installed the ledger, at {VERSION}. Next: webhook-ledger add-source stripe --consumer NAME"
        )),
        Some(old) if old.version == VERSION => say(format!("The ledger is already at {VERSION}.")),
        Some(old) => say(format!("Updated the ledger from {} to {VERSION}.", old.version)),
    }
}
