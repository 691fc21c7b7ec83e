"""The steps to version 2 that make alerts follow from verdicts and records, and a tag one animal."""

_MATTER = "iif(kind = 'risk', kind, substr(kind || ' ', 1, instr(kind || ' ', ' ')) || about)"

STEPS = f"""
    -- `latest_ms` is the latest time at which it may have happened: the end of the day, if it had no time.
    ALTER TABLE records ADD COLUMN latest_ms INTEGER NOT NULL DEFAULT 0;
    UPDATE records SET latest_ms = time_ms;
    DROP INDEX undelivered;
    CREATE INDEX undelivered ON records (node, entered_ms) WHERE NOT delivered;

    CREATE TABLE tags (
        farm TEXT NOT NULL, spelling TEXT NOT NULL, identity TEXT NOT NULL, subject TEXT NOT NULL,
        from_node INTEGER NOT NULL, UNIQUE (farm, spelling));
    CREATE INDEX tags_by_identity ON tags (farm, identity);
    CREATE INDEX tags_by_subject ON tags (farm, subject);
    CREATE INDEX animals_by_time ON animals (node, time_ms) WHERE gone_ms IS NULL;

    -- Each start and end that a node has reported. `order_ms` is `time_ms`, unless its clock was wrong.
    CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY, farm TEXT NOT NULL, subject TEXT NOT NULL, matter TEXT NOT NULL,
        node TEXT NOT NULL, time_ms INTEGER NOT NULL, order_ms INTEGER NOT NULL, kind TEXT NOT NULL,
        ended INTEGER NOT NULL, about TEXT NOT NULL, value REAL,
        UNIQUE (farm, subject, matter, time_ms, node, kind, ended));
    CREATE INDEX verdicts_in_order ON verdicts (farm, subject, matter, order_ms);
    CREATE TABLE unsettled (
        farm TEXT, subject TEXT, matter TEXT, due_ms INTEGER NOT NULL, node TEXT,
        PRIMARY KEY (farm, subject, matter));
    CREATE INDEX unsettled_by_time ON unsettled (due_ms);
    CREATE TRIGGER tag_in_use_again AFTER UPDATE OF gone_ms ON animals
        WHEN old.gone_ms NOT NULL AND new.gone_ms IS NULL
        BEGIN INSERT OR IGNORE INTO unsettled VALUES (new.farm, new.subject, 'sale', 0, NULL); END;

    -- A node used to answer a record with a verdict of its own, dated by the record or by its entry.
    INSERT OR IGNORE INTO verdicts
        SELECT id, farm, subject, {_MATTER}, node, time_ms, time_ms, kind, ended, about, value FROM alerts a
        WHERE kind != 'limit' OR NOT EXISTS (
            SELECT 1 FROM records r WHERE farm = a.farm AND channel = a.about AND subject = a.subject
            AND (a.time_ms IN (r.time_ms, r.entered_ms) OR EXISTS (
                SELECT 1 FROM audit WHERE farm = r.farm AND kind = 'record' AND time_ms = r.time_ms
                AND logged_ms BETWEEN a.time_ms AND a.time_ms + 1000
                AND json_extract(facts, '$.record') = r.id)));

    -- What follows from verdicts and records. An alert that proves to be a mistake is deleted.
    ALTER TABLE alerts RENAME TO old_alerts;
    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, farm TEXT NOT NULL, subject TEXT NOT NULL, matter TEXT NOT NULL,
        node TEXT NOT NULL, time_ms INTEGER NOT NULL, kind TEXT NOT NULL, about TEXT NOT NULL DEFAULT '',
        value REAL, entry INTEGER, until_ms INTEGER, acknowledged_by TEXT, note TEXT,
        closed_ms INTEGER, withhold_until_ms INTEGER);
    INSERT INTO alerts
        SELECT id, farm, subject, {_MATTER}, node, time_ms, kind, about, value, entry, until_ms,
            acknowledged_by, note, NULL, NULL FROM old_alerts WHERE NOT ended;
    UPDATE alerts SET closed_ms = until_ms WHERE id IN (
        SELECT json_extract(facts, '$.alert') FROM audit
        WHERE kind = 'alert ended' AND json_valid(facts)
            AND json_extract(facts, '$.reason') LIKE 'closed by %');
    DROP TABLE old_alerts;
    CREATE INDEX alerts_of_matter ON alerts (farm, subject, matter);
    CREATE INDEX open_alerts ON alerts (farm, subject, kind, about, acknowledged_by, until_ms)
        WHERE until_ms IS NULL;
    CREATE INDEX alerts_by_start ON alerts (farm, time_ms);
    CREATE INDEX alerts_by_end ON alerts (farm, until_ms) WHERE until_ms NOT NULL;

    INSERT OR IGNORE INTO unsettled SELECT farm, subject, matter, 0, NULL FROM alerts WHERE until_ms IS NULL;
    INSERT OR IGNORE INTO unsettled
        SELECT farm, subject, iif(channel = 'sale', channel, 'limit ' || channel), 0, NULL FROM records;
    INSERT INTO site SELECT 'treatments_unread', 1 WHERE EXISTS (SELECT 1 FROM nodes)
"""
