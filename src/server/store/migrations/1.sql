CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    -- SHA-256. A token is random, so a slow hash would add nothing.
    hash TEXT NOT NULL UNIQUE,
    revoked INTEGER NOT NULL DEFAULT 0,
    -- JSON: whose it is, and what it may do.
    holder TEXT NOT NULL
) STRICT;

CREATE TABLE tasks (
    place INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    creator TEXT NOT NULL,
    repo TEXT NOT NULL,
    status TEXT NOT NULL,
    idempotency_key TEXT,
    -- When it ended, for as long as its log is kept.
    log_since INTEGER,
    -- JSON: the task as it is shown, and the server's own notes on it.
    state TEXT NOT NULL,
    UNIQUE (project, creator, idempotency_key)
) STRICT;
CREATE INDEX tasks_by_project ON tasks (project, place);
CREATE INDEX tasks_by_status ON tasks (status, place, project, creator);
CREATE INDEX tasks_by_project_and_status ON tasks (project, status, place);
CREATE INDEX tasks_by_creator ON tasks (creator, status);
CREATE INDEX tasks_by_log_age ON tasks (log_since) WHERE log_since IS NOT NULL;

-- Apart from the tasks, since a prompt can be megabytes long.
CREATE TABLE requests (
    task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
    request TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    id INTEGER NOT NULL,
    event TEXT NOT NULL,
    UNIQUE (task, id)
) STRICT;
