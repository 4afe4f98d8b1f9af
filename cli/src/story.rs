//! What became of a payment, an event or a key, in plain words. `trace` and the console both tell it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::PgExecutor;

use crate::database::rows;
use crate::input;
use crate::words::{self, count};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Waiting,
    Bad,
}

#[derive(Deserialize, Serialize)]
pub struct Step {
    pub at: String,
    pub source: Option<String>,
    pub event_id: Option<String>,
    pub what: String,
    /// Its event is not about what was asked for, but the body holds that text.
    pub is_mention: bool,
    facts: Value,
    #[serde(skip_deserializing)]
    pub tone: Tone,
    #[serde(skip_deserializing)]
    pub text: String,
    /// An error or a hint.
    #[serde(skip_deserializing)]
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Story {
    pub tone: Tone,
    pub summary: String,
    /// Who has finished what. A finished job credits nothing if its event was a failed payment.
    pub finished: Option<String>,
    pub steps: Vec<Step>,
    /// Bodies from before this time were not searched.
    pub stopped_at: Option<String>,
    pub lacks_bodies: bool,
}

/// How to search bodies: from when back, and for how long.
pub struct Scan<'a> {
    pub until: Option<&'a str>,
    pub time_limit: Duration,
}

pub async fn tell(
    db: impl PgExecutor<'_>,
    id: &str,
    source: Option<&str>,
    scan: Option<Scan<'_>>,
) -> Result<Story> {
    // `find` takes no longer text, though a key may be longer.
    let scan = scan.filter(|_| id.len() <= 512);
    let time_limit = scan.as_ref().map(|scan| input::interval(scan.time_limit));
    let params = [Some(id), source, scan.and_then(|scan| scan.until), time_limit.as_deref()];
    let mut steps: Vec<Step> = rows(db, include_str!("story.sql"), &params).await?;
    let mut take = |what| steps.extract_if(.., |step| step.what == what).last().map(|step| step.at);
    let (stopped_at, lacks_bodies) = (take("stopped"), take("purged").is_some());
    Ok(Story::of(steps, stopped_at, lacks_bodies))
}

impl Story {
    pub fn of(mut steps: Vec<Step>, stopped_at: Option<String>, lacks_bodies: bool) -> Self {
        steps.iter_mut().for_each(Step::word);
        let (tone, summary) = summary(&steps, stopped_at.is_some());
        Self { tone, summary, finished: finished(&steps), steps, stopped_at, lacks_bodies }
    }
}

impl Step {
    fn fact(&self, name: &str) -> &str {
        self.facts[name].as_str().unwrap_or_default()
    }

    fn word(&mut self) {
        let (source, detail) = (self.source.as_deref().unwrap_or_default(), self.fact("detail"));
        let (tone, text, note) = match &*self.what {
            "event" => {
                let kind = self.facts["event_type"].as_str().unwrap_or("an event");
                let about = self.facts["object_id"].as_str().map(|id| format!(" for {id}"));
                let event = format!("{kind}{}", about.unwrap_or_default());
                let text = match self.fact("origin") {
                    "recovered" => {
                        format!("Recovered {event} from {source}, which had not delivered it.")
                    }
                    "local" => format!("Your own code recorded {event}."),
                    "legacy" => "Older code had handled this event, and it was imported.".into(),
                    _ => format!("Received {event} from {source}."),
                };
                (Tone::Plain, text, "")
            }
            "job" => self.job(),
            "variant" => {
                (Tone::Plain, "It came again with another body, which made no new work.".into(), "")
            }
            "once" => {
                (Tone::Good, format!("Marked as done, so that it happens only once: {detail}."), "")
            }
            "replay" => (Tone::Waiting, "Someone had its job run again.".into(), detail),
            "doubt" => (
                Tone::Bad,
                "A job was finished, and then reported as failed. Check whether its work was done."
                    .into(),
                detail,
            ),
            "rejection" => {
                let why = words::reason(self.fact("reason"))[0];
                (
                    Tone::Bad,
                    format!("A delivery to {source} was turned away. {why}."),
                    self.fact("hint"),
                )
            }
            other => (Tone::Plain, other.into(), detail),
        };
        let note = Some(note.to_owned()).filter(|note| !note.is_empty());
        (self.tone, self.text, self.note) = (tone, text, note);
    }

    fn job(&self) -> (Tone, String, &str) {
        let (consumer, error) = (self.fact("consumer"), self.fact("last_error"));
        let attempts = self.facts["attempts"].as_i64().unwrap_or_default();
        let (tries, due) = (count(attempts, "attempt"), words::ago(self.fact("next_attempt_at")));
        let (tone, what) = match self.fact("state") {
            "done" if attempts > 1 => (Tone::Good, format!("finished its job, after {tries}")),
            "done" => (Tone::Good, "finished its job".into()),
            "dead" => (Tone::Bad, format!("gave up after {tries}")),
            "cancelled" => (Tone::Plain, "will not do its job: that was cancelled".into()),
            "running" => (Tone::Waiting, "is working on it".into()),
            _ if self.facts["postponed"] == true => {
                (Tone::Waiting, format!("put its job off. It is due {due}"))
            }
            _ if attempts > 0 => {
                (Tone::Bad, format!("has failed {}. The next is due {due}", tries))
            }
            _ => (Tone::Waiting, "has yet to start its job".into()),
        };
        (tone, format!("\"{consumer}\" {what}."), error)
    }
}

/// Events that only mention the id count if no event is about it.
fn own(steps: &[Step]) -> impl Iterator<Item = &Step> {
    let are_mentions = steps.iter().all(|step| step.is_mention);
    steps.iter().filter(move |step| step.is_mention == are_mentions)
}

fn finished(steps: &[Step]) -> Option<String> {
    let events = steps.iter().filter(|step| step.what == "event");
    let types: HashMap<_, _> =
        events.map(|e| ((&e.source, &e.event_id), e.facts["event_type"].as_str())).collect();
    let mut work = BTreeMap::<_, BTreeSet<_>>::new();
    for job in own(steps).filter(|step| step.what == "job" && step.tone == Tone::Good) {
        let kind = types.get(&(&job.source, &job.event_id)).copied().flatten();
        work.entry(job.fact("consumer")).or_default().insert(kind.unwrap_or("an event"));
    }
    let lines = work
        .into_iter()
        .map(|(name, kinds)| format!("\"{name}\" has handled {}.", words::list(kinds)));
    Some(Vec::from_iter(lines).join(" ")).filter(|text| !text.is_empty())
}

/// The worst news comes first.
fn summary(steps: &[Step], is_partial: bool) -> (Tone, String) {
    let are_mentions = steps.iter().all(|step| step.is_mention);
    let own = || own(steps);
    let total = |what| own().filter(|step| step.what == what).count() as i64;
    let consumers = |tone| {
        let jobs = own().filter(|step| step.what == "job" && step.tone == tone);
        let names = BTreeSet::from_iter(jobs.map(|step| format!("\"{}\"", step.fact("consumer"))));
        Some(words::list(names)).filter(|names| !names.is_empty())
    };
    let not_done = if consumers(Tone::Good).is_some() { "Not all done" } else { "Not done" };
    let (tone, text) = if let Some(names) = consumers(Tone::Bad) {
        (Tone::Bad, format!("{not_done}: the work of {names} has failed."))
    } else if total("doubt") > 0 {
        (Tone::Bad, "In doubt: a job was finished, and then reported as failed.".into())
    } else if let Some(names) = consumers(Tone::Waiting) {
        (Tone::Waiting, format!("{not_done} yet: waiting for {names}."))
    } else if let Some(names) = consumers(Tone::Plain) {
        (Tone::Waiting, format!("{not_done}: the work of {names} was cancelled."))
    } else if let Some(names) = consumers(Tone::Good) {
        (Tone::Good, format!("Done: the work of {names} has finished."))
    } else if total("once") > 0 {
        (Tone::Good, "Done: it was acted on once.".into())
    } else if total("event") > 0 {
        (Tone::Plain, "Recorded, with no job. Any work was up to the code that received it.".into())
    } else if total("rejection") > 0 {
        let text = format!(
            "Not recorded: it is only in {}.",
            count(total("rejection"), "rejected delivery")
        );
        return (Tone::Bad, text);
    } else if is_partial {
        return (
            Tone::Plain,
            "Nothing has this id, and the bodies searched so far do not hold it.".into(),
        );
    } else {
        return (Tone::Plain, "Nothing was found.".into());
    };
    let other_trouble =
        steps.iter().any(|s| s.is_mention && s.what == "job" && s.tone != Tone::Good);
    match are_mentions {
        true => (
            tone,
            format!("{text} This is from {} with that text.", count(total("event"), "event")),
        ),
        false if other_trouble && tone == Tone::Good => {
            (Tone::Waiting, format!("{text} A related event has work that is not done."))
        }
        false => (tone, text),
    }
}
