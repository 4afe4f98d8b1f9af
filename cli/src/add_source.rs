use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, value::RawValue};
use sqlx::Connection;

use crate::address::Address;
use crate::database::{Level, open, value};
use crate::input;
use crate::terminal::say;

/// Add a sender, with its secret
///
/// The secret comes from WEBHOOK_SECRET, or is asked for. It is safe to run again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger add-source stripe --consumer credit --type 'payment_intent.*'
  webhook-ledger add-source sandbox --provider stripe --consumer credit --option test_mode=true")]
pub struct Args {
    /// Its deliveries go to /webhooks/NAME
    name: String,
    /// Who sends them [default: NAME]
    #[arg(long)]
    provider: Option<String>,
    /// Subscribe this consumer, so that each event becomes a job for it
    #[arg(long)]
    consumer: Option<String>,
    /// Make jobs only for this type of event, which may end in *. Repeat it for more.
    #[arg(long = "type", value_name = "TYPE", requires = "consumer")]
    types: Vec<String>,
    /// An option of the source. Repeat it for more.
    #[arg(long = "option", value_name = "KEY=JSON", value_parser = input::setting)]
    options: Vec<(String, Box<RawValue>)>,
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let mut db = open(&address, Level::Admin).await?;
    let (name, provider) = (&*args.name, args.provider.as_deref().unwrap_or(&args.name));
    let query = "SELECT definition FROM webhook.providers WHERE provider = $1";
    let definition: Value = value(&mut db, query, &[Some(provider)]).await?;
    // The ledger refuses an unknown provider in its own words, and `maintain` fetches a certificate.
    let secret = if definition.is_null() || definition["local"] == true {
        None
    } else if definition["key"] == "certificate" {
        input::variable("WEBHOOK_SECRET")
    } else {
        Some(input::secret("WEBHOOK_SECRET", "the signing secret")?)
    };
    let options = serde_json::to_string(&BTreeMap::from_iter(args.options))?;

    let mut tx = db.begin().await?;
    let query = "SELECT webhook.add_source($1, $2, $3, $4::jsonb)";
    let params = [Some(name), Some(provider), secret.as_deref(), Some(&options)];
    let mut lines = vec![match value(&mut *tx, query, &params).await? {
        true => format!("Added source \"{name}\", for {provider}."),
        false => format!("Source \"{name}\" was there already."),
    }];
    if let Some(consumer) = &args.consumer {
        // Subscribing again would put its types and options back to their defaults.
        let query = "SELECT webhook.subscribe($1, $2, nullif($3, '{}')) WHERE NOT EXISTS (
                         SELECT FROM webhook.subscriptions WHERE consumer = $1 AND source = $2)";
        let subscribe = sqlx::query(query).bind(consumer).bind(name).bind(&args.types);
        lines.push(match subscribe.fetch_optional(&mut *tx).await? {
            Some(_) => format!("Its events become jobs for \"{consumer}\"."),
            None => {
                format!("\"{consumer}\" was subscribed already, and keeps its types and options.")
            }
        });
    }
    let query =
        "SELECT EXISTS (SELECT FROM webhook.subscriptions WHERE source = $1 OR source IS NULL)
                     OR options @> '{\"confirm\": false}' FROM webhook.sources WHERE source = $1";
    let can_commit: bool = value(&mut *tx, query, &[Some(name)]).await?;
    tx.commit().await?;
    if !can_commit {
        lines.push(
            "Nothing is subscribed to it, so `serve` will accept nothing yet. \
             Run this again with --consumer NAME."
                .into(),
        );
    } else if definition["local"] != true {
        lines.push(format!(
            "Next: run `webhook-ledger serve`, and point the sender at /webhooks/{name}"
        ));
    }
    lines.iter().try_for_each(say)
}
