-- {ID} and {BYTES} stand for each database's own types. Times are RFC 3339 in UTC, to the second, so they sort as text.
CREATE TABLE servers (
    id {ID},
    -- A name may be longer than an index allows.
    name_hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    badge_key TEXT NOT NULL UNIQUE,
    category TEXT NOT NULL DEFAULT '',
    description TEXT NOT NULL DEFAULT '',
    author TEXT NOT NULL DEFAULT '',
    github_url TEXT NOT NULL DEFAULT '',
    npm_package TEXT NOT NULL DEFAULT '',
    search TEXT NOT NULL DEFAULT '',
    audits BIGINT NOT NULL DEFAULT 0,
    latest_audit BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE audits (
    id {ID},
    server_id BIGINT NOT NULL REFERENCES servers ON DELETE CASCADE,
    digest TEXT NOT NULL UNIQUE,
    audited_at TEXT NOT NULL,
    received_at TEXT NOT NULL,
    pushed_by TEXT NOT NULL,
    version TEXT NOT NULL,
    verdict TEXT NOT NULL,
    risk_score BIGINT NOT NULL,
    tools BIGINT NOT NULL,
    tools_reached BIGINT NOT NULL,
    critical BIGINT NOT NULL,
    high BIGINT NOT NULL,
    medium BIGINT NOT NULL,
    low BIGINT NOT NULL,
    info BIGINT NOT NULL,
    previous_audit BIGINT NOT NULL DEFAULT 0,
    changed TEXT NOT NULL DEFAULT ''
);
CREATE INDEX audits_of_server ON audits (server_id, audited_at, id);
CREATE INDEX audits_by_time ON audits (audited_at, id);

-- Apart from the audits, so that a list reads none of these.
CREATE TABLE reports (
    audit_id BIGINT PRIMARY KEY REFERENCES audits ON DELETE CASCADE,
    outline TEXT NOT NULL,
    gzipped_json {BYTES} NOT NULL
);

-- This table and the next hold only what each server's latest audit says.
CREATE TABLE findings (
    server_id BIGINT NOT NULL REFERENCES servers ON DELETE CASCADE,
    position BIGINT NOT NULL,
    fingerprint TEXT NOT NULL,
    rule TEXT NOT NULL,
    severity TEXT NOT NULL,
    gravity BIGINT NOT NULL,
    subject TEXT NOT NULL,
    object TEXT NOT NULL,
    message TEXT NOT NULL,
    -- Each as "|hosts:name|" or "|programs:name|".
    mentions TEXT NOT NULL,
    PRIMARY KEY (server_id, position)
);
CREATE INDEX findings_worst_first ON findings (gravity DESC, server_id, position);
CREATE INDEX findings_by_rule ON findings (rule);

CREATE TABLE uses (
    server_id BIGINT NOT NULL REFERENCES servers ON DELETE CASCADE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    used_by TEXT NOT NULL,
    PRIMARY KEY (server_id, kind, name)
);
CREATE INDEX uses_by_name ON uses (kind, name);

CREATE TABLE acceptances (
    server_id BIGINT NOT NULL REFERENCES servers ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    gravity BIGINT NOT NULL,
    rule TEXT NOT NULL,
    message TEXT NOT NULL,
    reason TEXT NOT NULL,
    accepted_by TEXT NOT NULL,
    accepted_at TEXT NOT NULL,
    PRIMARY KEY (server_id, fingerprint)
);

CREATE TABLE tokens (
    id {ID},
    hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    created_at TEXT NOT NULL,
    last_used_at TEXT,
    window_start BIGINT NOT NULL DEFAULT 0,
    window_pushes BIGINT NOT NULL DEFAULT 0
);

-- One that came from a link has no token.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    token_id BIGINT REFERENCES tokens ON DELETE CASCADE,
    expires_at TEXT NOT NULL
);

CREATE TABLE links (
    hash TEXT PRIMARY KEY,
    expires_at TEXT NOT NULL
);
