CREATE TABLE IF NOT EXISTS items (
    pk         TEXT    NOT NULL,
    sk         TEXT    NOT NULL,
    version    INTEGER NOT NULL,
    body       TEXT    NOT NULL,
    generation INTEGER NOT NULL,
    note_count INTEGER NOT NULL,
    notes      TEXT    NOT NULL, -- the inbox's events; each ends in a newline, which JSON never contains
    due        INTEGER,          -- milliseconds
    group_pk   TEXT,
    group_sk   TEXT,
    expires    INTEGER,          -- milliseconds
    PRIMARY KEY (pk, sk)
) STRICT;

CREATE INDEX IF NOT EXISTS by_due ON items (due) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_group ON items (group_pk, group_sk) WHERE group_pk IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_expiry ON items (expires) WHERE expires IS NOT NULL;
