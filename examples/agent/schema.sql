CREATE TABLE hotels (
    name text PRIMARY KEY,
    price bigint NOT NULL,
    free_rooms int NOT NULL CHECK (free_rooms >= 0)
);
INSERT INTO hotels VALUES ('Harbour', 12000, 10), ('Station', 9000, 10);

CREATE TABLE bookings (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    hotel text NOT NULL REFERENCES hotels,
    price bigint NOT NULL,
    currency text NOT NULL DEFAULT 'usd',
    paid bigint NOT NULL DEFAULT 0,
    confirmations int NOT NULL DEFAULT 0
);

GRANT SELECT, INSERT, UPDATE ON hotels, bookings TO travel_app;
