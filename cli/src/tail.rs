use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use crate::address::Address;
use crate::database::{Level, connect, open, rows, source};
use crate::terminal::{complain, note, say, say_json};
use crate::{input, listen, words};

/// An event has the time of its arrival, and may commit long after. So each look reads the last
/// seconds again, and now and then one reads the last minutes.
const GLANCE: Duration = Duration::from_secs(10);
const REVIEW: Duration = Duration::from_secs(300);
const REVIEW_EVERY: u32 = 10;

/// A rejection that was not kept shows only in its hour's count. One statement reads all three,
/// so the counts agree with the kept ones.
const RECENT: &str = "
    SELECT e.* FROM webhook.sources s, LATERAL (
        SELECT received_at AS at, source, 'event' AS what, event_id, event_type, object_id,
               NULL AS reason, NULL AS hint, 1::bigint AS count, NULL::timestamptz AS hour
        FROM webhook.events WHERE source = s.source AND raw IS NOT NULL AND received_at > now() - $2::interval
        OFFSET 0) e
    WHERE $1 IS NULL OR s.source = $1
    UNION ALL
    SELECT received_at, source, 'rejection', NULL, NULL, NULL, reason, hint, 1, NULL
    FROM webhook.rejected_deliveries WHERE ($1 IS NULL OR source = $1) AND received_at > now() - $3::interval
    UNION ALL
    SELECT last_at, source, 'rejection', NULL, NULL, NULL, reason, NULL, count, hour
    FROM webhook.rejections WHERE ($1 IS NULL OR source = $1) AND hour > now() - $3::interval - interval '1 hour'
    ORDER BY hour NULLS FIRST, at";

/// Show events and rejections as they come, starting five minutes ago
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger tail --source stripe
  webhook-ledger tail --json | jq .event_id")]
pub struct Args {
    #[arg(long)]
    source: Option<String>,
    /// A JSON object on each line
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize, Serialize)]
struct Line {
    at: String,
    source: Option<String>,
    what: String,
    event_id: Option<String>,
    event_type: Option<String>,
    object_id: Option<String>,
    reason: Option<String>,
    hint: Option<String>,
    count: i64,
    #[serde(skip_serializing)]
    hour: Option<String>,
}

/// For each row, its count and when it was last read.
type Seen = HashMap<[Option<String>; 4], (i64, Instant)>;

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Read).await?;
    if let Some(name) = &args.source {
        source(&mut db, name).await?;
    }
    let stop = listen::stop_signal()?;
    tokio::select! { result = follow(&args, &address, db) => result, () = stop => Ok(()) }
}

async fn follow(args: &Args, address: &Address, mut db: PgConnection) -> Result<()> {
    let (mut seen, mut looks, mut looked_at) = (Seen::new(), 0, Instant::now());
    loop {
        let (started, gap) = (Instant::now(), looked_at.elapsed());
        let window = if looks % REVIEW_EVERY == 0 { REVIEW } else { GLANCE };
        let [events, rejections] = [window, REVIEW].map(|window| input::interval(window + gap));
        match rows(&mut db, RECENT, &[args.source.as_deref(), Some(&events), Some(&rejections)])
            .await
        {
            Ok(lines) => {
                for line in news(lines, &mut seen, looks == 0) {
                    if args.json { say_json(&line) } else { say(describe(line)) }?;
                }
                if looks == 0 {
                    note("Waiting for deliveries. Ctrl-C stops.");
                }
                if window == REVIEW {
                    seen.retain(|_, (_, read_at)| read_at.elapsed() < 2 * REVIEW);
                }
                (looks, looked_at) = (looks + 1, started);
            }
            Err(error) => {
                complain(&error);
                db = loop {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    if let Ok(db) = connect(address).await {
                        break db;
                    }
                };
                note("Connected again.");
            }
        }
        // A large ledger gets longer rests.
        tokio::time::sleep((4 * started.elapsed()).clamp(Duration::from_millis(500), GLANCE / 2))
            .await;
    }
}

fn news(lines: Vec<Line>, seen: &mut Seen, is_first: bool) -> Vec<Line> {
    let mut shown_kept = HashMap::<_, i64>::new();
    let mut news = Vec::new();
    for mut line in lines {
        let time = line.hour.clone().or(Some(line.at.clone()));
        let key = [line.source.clone(), line.event_id.clone(), line.reason.clone(), time];
        line.count -= seen.insert(key, (line.count, Instant::now())).map_or(0, |(count, _)| count);
        if let Some(reason) = line.reason.as_ref().filter(|_| line.count > 0) {
            let kept = shown_kept.entry((line.source.clone(), reason.clone())).or_default();
            if line.hour.is_none() {
                *kept += 1;
            } else {
                let told = if is_first { line.count } else { line.count.min(*kept) };
                (line.count, *kept) = (line.count - told, *kept - told);
                line.hint = Some(words::reason(reason)[1].into());
            }
        }
        if line.count > 0 {
            news.push(line);
        }
    }
    news
}

fn describe(line: Line) -> String {
    let what = match line.reason {
        None => [line.event_type, line.event_id, line.object_id],
        Some(reason) => [
            Some(format!("rejected: {reason}")),
            (line.count > 1).then(|| format!("({} times)", line.count)),
            line.hint,
        ],
    };
    let start = [words::clock(&line.at), line.source.unwrap_or("(unknown source)".into())];
    start.into_iter().chain(what.into_iter().flatten()).collect::<Vec<_>>().join("  ")
}
