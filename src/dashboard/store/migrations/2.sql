-- A server with no row here has its state, and all that is derived from it, made again from its reports.
CREATE TABLE states (
    server_id BIGINT PRIMARY KEY REFERENCES servers ON DELETE CASCADE,
    json TEXT NOT NULL
);

ALTER TABLE servers ADD COLUMN known_verdict TEXT NOT NULL DEFAULT 'INCONCLUSIVE';
ALTER TABLE servers ADD COLUMN known_risk BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN open_critical BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN open_high BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN open_medium BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN open_low BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN open_info BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN known_unlisted BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN known_ignored BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN denials BIGINT NOT NULL DEFAULT 0;
ALTER TABLE servers ADD COLUMN in_use TEXT NOT NULL DEFAULT '';

ALTER TABLE audits ADD COLUMN method TEXT NOT NULL DEFAULT 'audit';
-- A report is compared with the one before it in the same series: of the same method and, for some, the same machine.
ALTER TABLE audits ADD COLUMN series TEXT NOT NULL DEFAULT '';
ALTER TABLE audits ADD COLUMN unlisted BIGINT NOT NULL DEFAULT 0;
ALTER TABLE audits ADD COLUMN ignored BIGINT NOT NULL DEFAULT 0;

-- A hash of the finding as it was shown.
ALTER TABLE acceptances ADD COLUMN shown TEXT NOT NULL DEFAULT '';

-- This table and the next hold each server's state, for searching.
DROP TABLE findings;
CREATE TABLE findings (
    server_id BIGINT NOT NULL REFERENCES servers ON DELETE CASCADE,
    position BIGINT NOT NULL,
    audit_id BIGINT NOT NULL,
    method TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    shown TEXT NOT NULL,
    rule TEXT NOT NULL,
    severity TEXT NOT NULL,
    gravity BIGINT NOT NULL,
    subject TEXT NOT NULL,
    object TEXT NOT NULL,
    message TEXT NOT NULL,
    mentions TEXT NOT NULL,
    -- In lower case, with the server's name.
    words TEXT NOT NULL,
    PRIMARY KEY (server_id, position)
);
CREATE INDEX findings_worst_first ON findings (gravity DESC, server_id, position);
CREATE INDEX findings_by_rule ON findings (rule);

DROP TABLE uses;
CREATE TABLE uses (
    server_id BIGINT NOT NULL REFERENCES servers ON DELETE CASCADE,
    audit_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    spellings TEXT NOT NULL,
    used_by TEXT NOT NULL,
    PRIMARY KEY (server_id, kind, name)
);
CREATE INDEX uses_by_name ON uses (kind, name);

-- It has one row, whose name tells this dashboard's cookie from another's on the same host.
CREATE TABLE installation (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL
);

CREATE TABLE spent_forms (
    hash TEXT PRIMARY KEY,
    expires_at TEXT NOT NULL
);

CREATE TABLE webhooks (
    id {ID},
    url TEXT NOT NULL,
    secret TEXT NOT NULL,
    created_at TEXT NOT NULL,
    last_delivered_at TEXT,
    last_error TEXT
);

CREATE TABLE deliveries (
    id {ID},
    webhook_id BIGINT NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event_id TEXT NOT NULL,
    body TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    due_at TEXT NOT NULL
);
CREATE INDEX deliveries_by_time ON deliveries (due_at);
