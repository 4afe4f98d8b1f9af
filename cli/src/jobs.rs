use anyhow::{Result, ensure};
use serde_json::Value;

use crate::address::Address;
use crate::database::{Level, open, rows, value};
use crate::terminal::{hinted, note, say, say_json, table};
use crate::words::{self, count};

/// A job's state, with `pending` told apart.
pub const STATUS: &str = "CASE WHEN postponed THEN 'postponed'
    WHEN state = 'pending' AND attempts > 0 THEN 'failing' ELSE state END";

/// List jobs, by default the unfinished ones, with the newest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger jobs
  webhook-ledger jobs --consumer credit --state dead --json")]
pub struct ListArgs {
    #[arg(long)]
    consumer: Option<String>,
    /// Failing and postponed jobs are pending too
    #[arg(long, value_parser = ["pending", "failing", "postponed", "running", "dead", "done", "cancelled"])]
    state: Option<String>,
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[arg(long)]
    json: bool,
}

/// Retry a consumer's dead, failing and postponed jobs now
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger retry credit
  webhook-ledger retry credit --event evt_1")]
pub struct RetryArgs {
    consumer: String,
    #[arg(long)]
    source: Option<String>,
    /// Only this event's job, even if it is so old that an outside call could be made twice
    #[arg(long, value_name = "ID")]
    event: Option<String>,
}

pub async fn list(args: ListArgs, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Read).await?;
    let (consumer, state) = (args.consumer.as_deref(), args.state.as_deref());
    let view = if let Some("done" | "cancelled") = state { "jobs" } else { "unfinished_jobs" };
    let query = format!(
        "SELECT *, {STATUS} AS status FROM webhook.{view}
         WHERE ($1 IS NULL OR consumer = $1) AND ($2 IS NULL OR $2 IN (state, {STATUS}))
         ORDER BY created_at DESC, event_id LIMIT $3::bigint + 1"
    );
    let mut jobs: Vec<Value> =
        rows(&mut db, &query, &[consumer, state, Some(&args.limit.to_string())]).await?;
    if let Some(name) = consumer.filter(|_| jobs.is_empty()) {
        let query = "SELECT EXISTS (SELECT FROM webhook.subscriptions WHERE consumer = $1)";
        let hint = "`webhook-ledger jobs` lists every consumer's jobs.";
        let is_known: bool = value(&mut db, query, &[consumer]).await?;
        ensure!(is_known, hinted(format!("there is no consumer \"{name}\""), hint));
    }
    if jobs.len() > args.limit as usize {
        jobs.pop();
        note(format!("These are the newest {}. Raise --limit to see more.", args.limit));
    }
    if args.json {
        return say_json(&jobs);
    } else if jobs.is_empty() {
        return say(format!("There are no {} jobs.", state.unwrap_or("unfinished")));
    }
    let line = |job: &Value| {
        let text = |name: &str| job[name].as_str().unwrap_or_default().to_owned();
        let error = text("last_error").chars().take(120).collect();
        let (tries, made) = (job["attempts"].to_string(), words::ago(&text("created_at")));
        [text("consumer"), text("source"), text("event_id"), text("status"), tries, made, error]
    };
    let head = ["CONSUMER", "SOURCE", "EVENT", "STATE", "ATTEMPTS", "MADE", "LAST ERROR"];
    table(head, jobs.iter().map(line).collect())
}

pub async fn retry(args: RetryArgs, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Admin).await?;
    let params = [Some(&*args.consumer), args.source.as_deref(), args.event.as_deref()];
    let retried = value(&mut db, "SELECT webhook.requeue_jobs($1, $2, $3)", &params).await?;
    if let Some(id) = args.event.as_ref().filter(|_| retried == 0) {
        let problem =
            format!("\"{}\" has no job for \"{id}\" that is dead or due later", args.consumer);
        return Err(hinted(problem, "`webhook-ledger trace ID` shows the event's jobs."));
    }
    say(format!("Made {} due now.", count(retried, "job")))?;
    let query = "SELECT count(*) FROM webhook.unfinished_jobs
                 WHERE consumer = $1 AND ($2 IS NULL OR source = $2) AND $3 IS NULL AND state = 'dead'";
    if value::<i64>(&mut db, query, &params).await? > 0 {
        note(
            "hint: An outside call of theirs could now be made twice. `webhook-ledger jobs --state \
              dead` lists them: check each, and retry it with --event ID.",
        );
    }
    Ok(())
}
