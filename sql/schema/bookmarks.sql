-- How far a program that reads a provider's API has come.

CREATE TABLE IF NOT EXISTS webhook._bookmarks (
    source text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    place  jsonb NOT NULL,
    PRIMARY KEY (source, name)
);
