use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::address::Address;
use crate::database::{Level, open};
use crate::story::{self, Scan};
use crate::terminal::{hinted, say, say_json};
use crate::{input, words};

/// Tell what became of a payment, an event, a customer or a key
///
/// It looks the id up, and also searches bodies for it. It fails if it finds nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger trace pi_3MtwBw
  webhook-ledger trace cus_9s6XKz --source stripe --json")]
pub struct Args {
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
    #[arg(long)]
    source: Option<String>,
    /// Search bodies from this time back [default: now]
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    until: Option<Timestamp>,
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Read).await?;
    let until = args.until.map(|time| time.to_string());
    let scan = Scan { until: until.as_deref(), time_limit: Duration::from_secs(5) };
    let story = story::tell(&mut db, &args.id, args.source.as_deref(), Some(scan)).await?;
    if args.json {
        say_json(&story)?;
    } else {
        say(&story.summary)?;
        story.finished.iter().try_for_each(say)?;
        for step in &story.steps {
            let event = step.event_id.as_ref().map(|id| format!("  [{id}]")).unwrap_or_default();
            say(format!("{}  {}{event}", words::clock(&step.at), step.text))?;
            if let Some(note) = &step.note {
                say(format!("{:25}{note}", ""))?;
            }
        }
        if let Some(time) = &story.stopped_at {
            say(format!("Older bodies were not searched. To go on, add --until {time}"))?;
        }
        if story.lacks_bodies {
            say("Some bodies were purged or erased, and could not be searched.")?;
        }
    }
    let hint =
        "An id must be whole, and in the right case. `webhook-ledger tail` shows what arrives.";
    ensure!(!story.steps.is_empty(), hinted(format!("nothing is known of \"{}\"", args.id), hint));
    Ok(())
}
