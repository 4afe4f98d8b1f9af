use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use sqlx::PgConnection;

use crate::address::Address;
use crate::database::{Level, connect, open, rows, value};
use crate::terminal::{hinted, note, say, table, tame};
use crate::words::{self, count};
use crate::{listen, notices};

/// Stop new duplicates in a live table that has old ones
///
/// It lists the repeats, guards the table and imports its ids. It changes no row of yours, and
/// refuses no write until you add --enforce. Recorded ids are permanent. It can be interrupted
/// and run again. Run it as the table's owner.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger adopt orders event_id --source stripe --repeat-when in_table --amount total
  webhook-ledger adopt orders event_id --source stripe --repeat-when in_table --enforce
  webhook-ledger adopt credits payment_id --action credit --repeat-when in_ledger")]
#[command(group = clap::ArgGroup::new("ids").args(["source", "action"]).required(true).multiple(true))]
pub struct Args {
    table: String,
    /// The column that should hold each id once
    column: String,
    /// The column holds this source's event ids
    #[arg(long)]
    source: Option<String>,
    /// The column holds keys of this action, such as payment ids
    #[arg(long)]
    action: Option<String>,
    /// in_table if new code will write this table too; in_ledger if only old code does
    #[arg(long, value_name = "WHEN", value_parser = ["in_table", "in_ledger"])]
    repeat_when: String,
    /// Count only rows for which this SQL holds, as in "status = 'paid'"
    #[arg(long, value_name = "CONDITION")]
    only_when: Option<String>,
    /// Add up this column, to show what the repeats cost
    #[arg(long, value_name = "COLUMN")]
    amount: Option<String>,
    /// Then refuse each new repeat, as a unique index would
    #[arg(long)]
    enforce: bool,
}

#[derive(Deserialize)]
struct Repeat {
    id: String,
    copies: i64,
    excess: Option<String>,
    all_ids: i64,
    all_excess: Option<String>,
}

#[derive(Deserialize)]
struct Guard {
    state: String,
    imported: i64,
    repeats_seen: i64,
    unfit_ids: i64,
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Admin).await?;
    let pid: i32 = value(&mut db, "SELECT pg_backend_pid()", &[]).await?;
    let stop = listen::stop_signal()?;
    tokio::select! { result = adopt(&args, &mut db) => return result, () = stop => {} }
    // The server would otherwise carry on alone.
    sqlx::query("SELECT pg_cancel_backend($1)")
        .bind(pid)
        .execute(&mut connect(&address).await?)
        .await?;
    bail!(hinted("interrupted", "Run the same command again, and it goes on from here."))
}

async fn adopt(args: &Args, db: &mut PgConnection) -> Result<()> {
    let (name, only_when) = (&*args.table, args.only_when.as_deref());
    audit(args, db).await?;
    let query = "SELECT webhook.guard_table($1::regclass, $2::name, $3, $4, $5, $6)";
    let (source, action) = (args.source.as_deref(), args.action.as_deref());
    let params =
        [Some(name), Some(&args.column), Some(&args.repeat_when), source, action, only_when];
    say(match value(&mut *db, query, &params).await? {
        true => format!("Guarded {name}: each id that is written is now recorded."),
        false => format!("{name} was guarded already."),
    })?;
    import(name, db).await?;

    let query = "SELECT g FROM webhook.guarded_tables g WHERE tbl = $1::regclass";
    let guard: Guard = value(&mut *db, query, &[Some(name)]).await?;
    say(format!("Imported {}.", count(guard.imported, "id")))?;
    if guard.unfit_ids > 0 {
        say(format!(
            "Empty or too long, and so guarded in the table alone: {}.",
            count(guard.unfit_ids, "id")
        ))?;
    }
    if guard.repeats_seen > 0 {
        say(format!(
            "The guard has let {} through. The latest:",
            count(guard.repeats_seen, "new repeat")
        ))?;
        let query =
            "SELECT ARRAY(SELECT ARRAY[id, to_json(seen_at) #>> '{}'] FROM webhook.guard_repeats
                                  WHERE tbl = $1::regclass ORDER BY seen_at DESC LIMIT 20)";
        let latest: Vec<[String; 2]> = value(&mut *db, query, &[Some(name)]).await?;
        table(
            ["ID", "SEEN"],
            latest.into_iter().map(|[id, at]| [id, words::clock(&at)]).collect(),
        )?;
    }
    if args.enforce {
        value::<String>(db, "SELECT webhook.enforce_table($1::regclass)", &[Some(name)]).await?;
    } else if guard.state != "enforcing" {
        return say("New repeats are counted, and still let through. If none above is really a \
                    second payment, run this again with --enforce.");
    }
    say(format!("Enforcing: a new repeat in {name} fails with SQLSTATE 23505."))
}

async fn audit(args: &Args, db: &mut PgConnection) -> Result<()> {
    let query = "SELECT id, copies, excess_amount::text AS excess, count(*) OVER () AS all_ids,
                        (sum(excess_amount) OVER ())::text AS all_excess
                 FROM webhook.audit_table($1::regclass, $2::name, $3::name, $4)
                 ORDER BY excess_amount DESC NULLS LAST, copies DESC, id LIMIT 20";
    let params =
        [Some(&*args.table), Some(&args.column), args.amount.as_deref(), args.only_when.as_deref()];
    note(format!("Reading {} for repeats.", args.table));
    let repeats: Vec<Repeat> = rows(db, query, &params).await?;
    let Some(first) = repeats.first() else { return say("No id is repeated.") };
    let cost = first.all_excess.as_ref().map(|sum| format!(", with {sum} in excess"));
    say(format!("Found {}{}.", count(first.all_ids, "repeated id"), cost.unwrap_or_default()))?;
    if first.all_ids > repeats.len() as i64 {
        say("These are the worst. webhook.audit_table() lists them all.")?;
    }
    let head = ["ID", "COPIES", if args.amount.is_some() { "EXCESS" } else { "" }];
    let line =
        |repeat: Repeat| [repeat.id, repeat.copies.to_string(), repeat.excess.unwrap_or_default()];
    table(head, repeats.into_iter().map(line).collect())
}

async fn import(name: &str, db: &mut PgConnection) -> Result<()> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(1).with_style(style);
    let shown = bar.clone();
    let show = move |notice: String| match progress(&notice) {
        Some((part, read, blocks)) if !shown.is_hidden() => {
            shown.set_message(tame(part));
            shown.set_length(blocks);
            shown.set_position(read);
        }
        _ if notice.starts_with("imported ") => {}
        _ => shown.suspend(|| note(&notice)),
    };
    let call = sqlx::query("CALL webhook.import_table($1::regclass)").bind(name).execute(db);
    let result = notices::taken(show, call).await;
    bar.finish_and_clear();
    Ok(result.map(drop)?)
}

/// Reads "importing orders: 10 of 500 blocks read".
fn progress(notice: &str) -> Option<(&str, u64, u64)> {
    let (part, numbers) = notice.strip_suffix(" blocks read")?.rsplit_once(": ")?;
    let (read, blocks) = numbers.split_once(" of ")?;
    Some((part, read.parse().ok()?, blocks.parse().ok()?))
}
