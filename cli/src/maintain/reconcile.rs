//! Recording the events that a sender lists and a source lacks, so that their jobs run.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sqlx::{Connection, PgConnection};

use super::Args;
use super::listing::{Listed, Listing, Sender};
use crate::database::{self, value};
use crate::terminal::{hinted, say};

/// In seconds. Newer events are left to their webhooks.
const HEAD_START: i64 = 5 * 60;
/// An event can be listed after newer ones, so each run reads this far into the last one's range.
const OVERLAP: i64 = 60 * 60;
/// Stripe allows every account 10,000 reads a month. Runs this far apart begin at most 4,464.
const RUN_GAP: i64 = 10 * 60;
/// A day is read at a time, which bounds the memory, and what an interruption wastes.
const DAY: i64 = 24 * 60 * 60;

pub struct Reconciler {
    pub source: String,
    since: Option<i64>,
    listing: Listing,
}

/// What the ledger's bookmark holds. A restored backup brings back an earlier one.
#[derive(Deserialize, Serialize)]
struct Place {
    since: i64,
    reached: i64,
}

impl Reconciler {
    pub async fn new(db: &mut PgConnection, source: &str, args: &Args) -> Result<Self> {
        let provider = database::source(db, source).await?.provider;
        let listing = Listing::new(&provider, args.mock_api.as_ref(), args.timeout)?;
        let this =
            Self { source: source.into(), since: args.since.map(|time| time.as_second()), listing };
        this.check(db).await?;
        Ok(this)
    }

    async fn check(&self, db: &mut PgConnection) -> Result<()> {
        let options = database::source(db, &self.source).await?.options;
        ensure!(
            options["confirm"] != true,
            hinted(
                "it has option confirm, so a recovered event would skip its receiver's work",
                "Only a source whose work is all in jobs can be reconciled."
            )
        );
        ensure!(
            options["event_id"].is_null(),
            "it has option event_id, so its ids are not the listed ones"
        );
        match (self.listing.is_test, options["test_mode"] == true) {
            (true, false) => bail!(hinted(
                "the key is for tests, and the source is live",
                "Use a live key, or set the source's option test_mode."
            )),
            (false, true) => bail!(hinted(
                "the key is live, and the source has option test_mode",
                "Use a test key."
            )),
            _ => {}
        }
        let thin = "SELECT EXISTS (SELECT FROM webhook.events WHERE source = $1 AND origin <> 'legacy'
                                   AND received_at > now() - interval '31 days' AND event_type ~ '^v[0-9]+[.]')";
        ensure!(
            self.listing.sender != Sender::Stripe
                || !value::<bool>(db, thin, &[Some(&self.source)]).await?,
            hinted(
                "it holds thin events, whose listed twins have other ids and would be acted on again",
                "Give thin events a source of their own."
            )
        );
        Ok(())
    }

    pub async fn run(&self, db: &mut PgConnection) -> Result<()> {
        self.check(db).await?;
        let (source, name) = (&*self.source, Some(&*self.source));
        let now: i64 = value(&mut *db, "SELECT extract(epoch FROM now())::bigint", &[]).await?;
        let (end, oldest) = (now - HEAD_START, now - self.listing.days_kept * DAY);
        let kept: Option<Place> =
            value(&mut *db, "SELECT webhook.bookmark($1, 'reconcile')", &[name]).await?;
        let mut place = match (kept, self.since) {
            (Some(place), since) if since.is_none_or(|since| since == place.since) => place,
            (_, Some(since)) => Place { since, reached: 0 },
            (_, None) => Place { since: self.first_event(db).await?, reached: 0 },
        };
        if end - place.reached < RUN_GAP {
            return say(format!("{source}: it is too soon after the last run"));
        }
        let start = place.since.max(place.reached - OVERLAP);
        let (mut recovered, mut left_out) = (0, 0);
        for from in (start.max(oldest)..=end).step_by(DAY as usize) {
            place.reached = end.min(from + DAY - 1);
            for event in self.missing(db, from, place.reached).await? {
                *if self.recover(db, &event).await? { &mut recovered } else { &mut left_out } += 1;
            }
            let keep = sqlx::query("SELECT webhook.bookmark($1, 'reconcile', $2)");
            keep.bind(source).bind(sqlx::types::Json(&place)).execute(&mut *db).await?;
        }
        say(format!("{source}: {recovered} recovered, {left_out} left out"))?;
        let Listing { name, days_kept, .. } = self.listing;
        ensure!(
            start >= oldest,
            "{name} lists only {days_kept} days, so older events were not checked"
        );
        Ok(())
    }

    /// What came before it may have been handled by other code.
    async fn first_event(&self, db: &mut PgConnection) -> Result<i64> {
        let query = "SELECT ceil(extract(epoch FROM min(received_at)))::bigint FROM webhook.events
                     WHERE source = $1 AND origin <> 'legacy'";
        let first: Option<i64> = value(db, query, &[Some(&self.source)]).await?;
        first.ok_or_else(|| {
            hinted(
                "it has no event yet to start from",
                "Say when it took over, as in --since 2026-03-01T09:00Z.",
            )
        })
    }

    /// Oldest first. By id: a listed event's bytes differ from its webhook's, and would be kept as a variant.
    async fn missing(&self, db: &mut PgConnection, start: i64, end: i64) -> Result<Vec<Listed>> {
        let (mut missing, mut after, mut shares_any) = (Vec::new(), None, false);
        loop {
            let (events, has_more) = self.listing.page(start, end, after.as_deref()).await?;
            let mut ids = Vec::from_iter(events.iter().map(|event| event.id.clone()));
            let query =
                "SELECT event_id FROM webhook.events WHERE source = $1 AND event_id = ANY ($2)";
            let known: Vec<String> =
                sqlx::query_scalar(query).bind(&self.source).bind(&ids).fetch_all(&mut *db).await?;
            shares_any |= !known.is_empty();
            missing.extend(events.into_iter().filter(|event| !known.contains(&event.id)));
            after = ids.pop();
            if !has_more {
                break;
            }
        }
        if !shares_any && !missing.is_empty() {
            self.refuse_another_account(db, start, end).await?;
        }
        if self.listing.sender == Sender::Stripe {
            missing.reverse();
        }
        Ok(missing)
    }

    /// The right account lists what it delivered. One or two strays may be tests sent by hand.
    async fn refuse_another_account(
        &self,
        db: &mut PgConnection,
        start: i64,
        end: i64,
    ) -> Result<()> {
        let query = "SELECT count(*) FROM (
                         SELECT FROM webhook.events WHERE source = $1 AND origin <> 'legacy' AND received_at >= to_timestamp($2)
                         AND occurred_at BETWEEN to_timestamp($2) AND to_timestamp($3) LIMIT 3) e";
        let held: i64 = sqlx::query_scalar(query)
            .bind(&self.source)
            .bind(start)
            .bind(end)
            .fetch_one(db)
            .await?;
        ensure!(
            held < 3,
            hinted(
                format!(
                    "{} lists none of the events that this source got in that time",
                    self.listing.name
                ),
                "The key is probably another account's. Use one of the account that sends to this source."
            )
        );
        Ok(())
    }

    /// One that gets no job is left out, or its webhook would be a duplicate and never acted on.
    async fn recover(&self, db: &mut PgConnection, event: &Listed) -> Result<bool> {
        let mut tx = db.begin().await?;
        let call =
            sqlx::query_as("SELECT outcome, reason, hint FROM webhook.recover_event($1, $2)");
        let (outcome, reason, hint): (String, Option<String>, Option<String>) =
            call.bind(&self.source).bind(event.raw.get().as_bytes()).fetch_one(&mut *tx).await?;
        let has_job =
            "SELECT EXISTS (SELECT FROM webhook.jobs WHERE source = $1 AND event_id = $2)";
        if outcome != "accepted"
            || !value::<bool>(&mut *tx, has_job, &[Some(&self.source), Some(&event.id)]).await?
        {
            tx.rollback().await?;
            let problem = format!("{} is rejected, {}", event.id, reason.unwrap_or_default());
            ensure!(outcome != "rejected", hinted(problem, hint.unwrap_or_default()));
            return Ok(false);
        }
        sqlx::query("SELECT webhook.confirm()").execute(&mut *tx).await?;
        tx.commit().await?;
        say(format!("{}: recovered {}", self.source, event.id))?;
        Ok(true)
    }
}
