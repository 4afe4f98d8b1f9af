//! Tests inside one backend, run by `cargo pgrx test`. Commits, races and crashes are in `tests/`.

#[pgrx::pg_schema]
mod tests {
    use pgrx::prelude::*;
    use pgrx::spi::Result;

    fn add_source() -> Result<()> {
        Spi::run("SELECT webhook.add_source('shop', 'stripe', 'whsec_1')")
    }

    /// The outcome and reason of a delivery signed with `secret`.
    fn deliver(body: &str, secret: &str) -> Result<String> {
        let query = "SELECT concat_ws(' ', outcome, reason) FROM webhook.try_ingest_event(
                         'shop', $1, webhook.sign_delivery('stripe', $1, $2))";
        Ok(Spi::get_one_with_args(query, &[body.as_bytes().into(), secret.into()])?
            .unwrap_or_default())
    }

    #[pg_test]
    fn an_event_is_accepted_once() -> Result<()> {
        add_source()?;
        assert_eq!(deliver(r#"{"id": "a"}"#, "whsec_2")?, "rejected bad_signature");
        assert_eq!(deliver(r#"{"id": "a"}"#, "whsec_1")?, "accepted");
        assert_eq!(deliver(r#"{"id": "a"}"#, "whsec_1")?, "duplicate");
        assert_eq!(deliver(r#"{"id": "a", "n": 2}"#, "whsec_1")?, "duplicate body_differs");
        Ok(())
    }

    #[pg_test]
    fn a_transaction_sees_its_own_change_of_settings() -> Result<()> {
        add_source()?;
        assert_eq!(deliver(r#"{"id": "a"}"#, "whsec_2")?, "rejected bad_signature");
        Spi::run("SELECT webhook.add_secret('shop', 'whsec_2')")?;
        assert_eq!(deliver(r#"{"id": "a"}"#, "whsec_2")?, "accepted");
        Spi::run(r#"SELECT webhook.alter_source('shop', '{"paused": true}')"#)?;
        assert_eq!(deliver(r#"{"id": "b"}"#, "whsec_2")?, "rejected source_paused");
        Ok(())
    }

    #[pg_test(error = "DELETE is not allowed on webhook.events")]
    fn the_ledger_refuses_delete() -> Result<()> {
        Spi::run("DELETE FROM webhook.events")
    }

    #[pg_test]
    fn a_condition_is_printed_in_full() -> Result<()> {
        Spi::run(
            "CREATE TYPE public.mood AS ENUM ('paid'); CREATE TABLE public.t (\"S\" public.mood)",
        )?;
        let printed = Spi::get_one::<String>(
            "SELECT webhook._condition('t', $$\"S\" = 'paid' -- x$$, 'old')",
        )?;
        assert_eq!(printed.as_deref(), Some("(old.\"S\" = 'paid'::public.mood)"));
        Ok(())
    }

    #[pg_test(error = "only_when must be a single condition")]
    fn a_condition_cannot_carry_a_second_statement() -> Result<()> {
        Spi::run("SELECT webhook._condition('pg_class', 'true; SELECT 1', 'new')")
    }
}
