SELECT webhook.add_source('stripe', 'stripe', :'secret');

CREATE TABLE wallet AS SELECT 0::bigint AS cents, 0 AS credits;

CREATE ROLE app LOGIN;
SELECT webhook.grant_access('app', 'ingest');
GRANT SELECT, UPDATE ON wallet TO app;
