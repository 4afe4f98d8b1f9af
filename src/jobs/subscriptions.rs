//! Finds the subscription that governs a job, as `_subscription` in `sql/jobs/subscriptions.sql` does.
//!
//! It is read anew each time. A cache would learn of a pause only after the jobs that commit with it.

use crate::table::Key::Is;
use crate::table::{Row, Table};

pub struct Subscriptions(Table);

impl Subscriptions {
    pub fn open() -> Option<Self> {
        Table::to_read(c"_subscriptions").map(Self)
    }

    pub fn governing(&self, source: &str, consumer: &str) -> Option<Row<'_>> {
        let find = |source: &str| {
            self.0.scan(c"_subscriptions_pkey", &[Is(source.into()), Is(consumer.into())])
        };
        find(source)?.next().or_else(|| find("")?.next())
    }

    pub fn any_of(&self, consumer: &str) -> Option<Row<'_>> {
        self.0.scan(c"_subscriptions_of_consumer", &[Is(consumer.into())])?.next()
    }
}
