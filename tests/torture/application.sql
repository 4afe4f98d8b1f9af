-- The user's side. Nothing here is unique, so only the extension keeps a payment from repeating.
CREATE TABLE wallets (id int PRIMARY KEY, balance bigint NOT NULL DEFAULT 0) WITH (fillfactor = 20);
CREATE TABLE transfers (payment int NOT NULL);

CREATE FUNCTION book(event jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    object jsonb := event #> '{data,object}';
    payer int := object -> 'payer';
    payee int := object -> 'payee';
    -- The lower wallet is written first, so that any deadlock is the extension's.
    gain_of_lower int := (object -> 'amount')::int * sign(payer - payee);
BEGIN
    INSERT INTO transfers VALUES ((object -> 'payment')::int);
    UPDATE wallets SET balance = balance + gain_of_lower WHERE id = least(payer, payee);
    UPDATE wallets SET balance = balance - gain_of_lower WHERE id = greatest(payer, payee);
    RETURN true;
END $$;

-- What a receiver does about a new event.
CREATE FUNCTION act(way text, raw bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    event jsonb := webhook.payload(raw);
BEGIN
    IF way = 'once' THEN
        IF webhook.once('book', event #>> '{data,object,payment}', event #>> '{data,object,amount}') THEN
            RETURN book(event);
        END IF;
    ELSIF way = 'transaction' THEN
        RETURN book(event);
    END IF;
    RETURN false;
END $$;

-- Each claim, failure and completion, written in its own transaction and after its call. So if one
-- saw another's commit, it has the higher step.
CREATE TABLE turns (
    step bigint GENERATED ALWAYS AS IDENTITY,
    what text, consumer text, event_id text, attempts int, ordering text,
    asked_ns bigint  -- on the clients' clock, before the claim was sent
);

CREATE FUNCTION note(
    what text, consumer text, event_id text, attempts int, ordering text = NULL, asked_ns bigint = NULL
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turns VALUES (DEFAULT, what, consumer, event_id, attempts, ordering, asked_ns);
END $$;

-- What a worker does about a job.
CREATE FUNCTION work(consumer text, event jsonb, attempts int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF consumer <> 'audits' THEN
        PERFORM book(event);
    END IF;
    PERFORM note('done', consumer, event ->> 'id', attempts);
END $$;

-- For run_jobs, whose claims show only here. Some first attempts fail after the money has moved.
CREATE FUNCTION handle(consumer text, job webhook.job) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM note('claimed', consumer, job.event_id, job.attempts, job.ordering);
    PERFORM work(consumer, job.payload, job.attempts);
    IF job.attempts = 1 AND (job.payload #> '{data,object,amount}')::int % 50 = 0 THEN
        RAISE 'the handler failed';
    END IF;
END $$;
CREATE FUNCTION handle_payouts(job webhook.job) RETURNS void LANGUAGE sql AS $$ SELECT handle('payouts', job) $$;
CREATE FUNCTION handle_refunds(job webhook.job) RETURNS void LANGUAGE sql AS $$ SELECT handle('refunds', job) $$;
CREATE FUNCTION handle_audits(job webhook.job) RETURNS void LANGUAGE sql AS $$ SELECT handle('audits', job) $$;

-- For the clients' handlers, whose claims also show only here.
CREATE TABLE handled (client text);
CREATE FUNCTION work_in(client text, consumer text, event jsonb, attempts int, ordering text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO handled VALUES (client);
    IF consumer IN ('charges', 'checkouts') THEN
        PERFORM book(event);
    ELSE
        PERFORM note('claimed', consumer, event ->> 'id', attempts, ordering), work(consumer, event, attempts);
    END IF;
END $$;

-- The control: look for the id, and insert it if it is not there.
CREATE TABLE naive_events (source text, event_id text, payment text, raw bytea);
CREATE INDEX ON naive_events (event_id);
CREATE INDEX ON naive_events (payment);

CREATE FUNCTION naive_receive(source text, raw bytea, sig text, secret text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    event jsonb := webhook.payload(raw);
BEGIN
    IF NOT webhook.verify_webhook(raw, sig, secret) THEN
        RETURN 'rejected';
    ELSIF EXISTS (SELECT FROM naive_events WHERE event_id = event ->> 'id') THEN
        RETURN 'duplicate';
    ELSIF NOT EXISTS (SELECT FROM naive_events WHERE payment = event #>> '{data,object,payment}') THEN
        PERFORM book(event);
    END IF;
    INSERT INTO naive_events VALUES (source, event ->> 'id', event #>> '{data,object,payment}', raw);
    RETURN 'accepted';
END $$;

CREATE ROLE receiver LOGIN;
CREATE ROLE stray LOGIN IN ROLE receiver;
CREATE ROLE worker LOGIN;
CREATE ROLE keeper LOGIN;
GRANT SELECT, INSERT, UPDATE ON wallets, transfers, turns, handled, naive_events TO receiver, worker;
SELECT webhook.grant_access('receiver', 'ingest'), webhook.grant_access('worker', 'work'),
       webhook.grant_access('keeper', 'admin');
