//! The chores that no receiver can do. One that fails does not keep the others from running.

mod certificates;
mod listing;
mod reconcile;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use sqlx::PgConnection;
use url::Url;

use crate::address::Address;
use crate::database::{Level, open, value};
use crate::terminal::{complain, say};
use crate::words::{self, count};
use crate::{input, listen, web};
use reconcile::Reconciler;

/// Fetch certificates, retry rejections, and recover events that never arrived
///
/// It is safe to run again, to interrupt, and to run from two hosts.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger maintain
  STRIPE_API_KEY=rk_live_... webhook-ledger maintain --every 15m --reconcile stripe --purge 90d")]
pub struct Args {
    /// Keep running, with this long between rounds
    #[arg(long, value_name = "TIME", value_parser = input::duration)]
    every: Option<Duration>,
    /// Recover the events that Stripe or Paddle lists and this source lacks. The key comes from
    /// STRIPE_API_KEY or PADDLE_API_KEY, or is asked for.
    #[arg(long, value_name = "SOURCE")]
    reconcile: Option<String>,
    /// Reconcile from this time on [default: when the source got its first event]
    #[arg(long, value_name = "TIME", requires = "reconcile", value_parser = input::time)]
    since: Option<Timestamp>,
    /// Clear bodies older than this, for good. Their ids stay.
    #[arg(long, value_name = "AGE", value_parser = age)]
    purge: Option<Duration>,
    /// The time allowed for each download
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = input::duration)]
    timeout: Duration,
    /// For tests: ask this mock, on loopback, for the list of events
    #[arg(long, value_name = "URL", requires = "reconcile", value_parser = mock)]
    mock_api: Option<Url>,
}

/// Whoever writes `6m` for six months must not lose every body.
fn age(text: &str) -> Result<Duration, &'static str> {
    let age = input::duration(text).ok().filter(|age| age.as_secs() >= 86_400);
    age.ok_or("give a day or more, in days, such as 90d")
}

/// A mock on another host would be handed the key, and could make up payments.
fn mock(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(web::is_loopback);
    url.ok_or("give an address on loopback, such as http://127.0.0.1:12111")
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Admin).await?;
    let reconciler = match &args.reconcile {
        Some(source) => {
            Some(Reconciler::new(&mut db, source, &args).await.context(source.clone())?)
        }
        None => None,
    };
    let Some(every) = args.every else { return round(&mut db, &args, reconciler.as_ref()).await };
    drop(db);
    let rounds = async {
        loop {
            let result = async {
                round(&mut open(&address, Level::Admin).await?, &args, reconciler.as_ref()).await
            };
            result.await.unwrap_or_else(|error| complain(&error));
            tokio::time::sleep(every).await;
        }
    };
    let stop = listen::stop_signal()?;
    tokio::select! { () = rounds => {}, () = stop => {} }
    Ok(())
}

async fn round(db: &mut PgConnection, args: &Args, reconciler: Option<&Reconciler>) -> Result<()> {
    let mut failures = 0;
    let mut settle =
        |result: Result<()>| failures += i64::from(result.inspect_err(complain).is_err());
    for (source, url) in certificates::waiting(db).await? {
        let added = certificates::add(db, &source, &url, args.timeout).await;
        settle(added.with_context(|| format!("{source}: {url} is not added")));
    }
    let query = "SELECT ARRAY(SELECT DISTINCT source FROM webhook.rejected_deliveries ORDER BY 1)";
    let sources: Vec<String> = value(&mut *db, query, &[]).await?;
    if sources.is_empty() && args.every.is_none() {
        say("No rejected delivery waits to be retried.")?;
    }
    for source in sources {
        let made = value(&mut *db, "SELECT webhook.retry_rejected($1)", &[Some(&source)]).await;
        let made = made.with_context(|| format!("{source}: nothing is retried"));
        settle(made.and_then(|made| say(format!("{source}: {}", count(made, "new event")))));
    }
    if let Some(reconciler) = reconciler {
        settle(reconciler.run(db).await.context(reconciler.source.clone()));
    }
    if let Some(age) = args.purge {
        settle(purge(db, age).await.context("the purge did not finish"));
    }
    ensure!(failures == 0, "{} failed", count(failures, "chore"));
    Ok(())
}

async fn purge(db: &mut PgConnection, age: Duration) -> Result<()> {
    sqlx::query("CALL webhook.purge_bodies($1::interval)")
        .bind(input::interval(age))
        .execute(db)
        .await?;
    say(format!("Purged the bodies that are over {} old.", words::length(age.as_secs() as i64)))
}
