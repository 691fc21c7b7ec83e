"""Keep the database bounded. Alerts, records and audit entries are never dropped."""

from byre.store.scores import KEPT_DAYS
from byre.store.store import Store
from byre.task.fields import DAY_MS

KEPT_MODELS = 20
KEPT_CAMPAIGN_DAYS = 90
_ROWS_AT_ONCE = 5000

_SPENT_CAMPAIGN = """
    SELECT id FROM campaigns WHERE ended AND started_s < ?1
        AND id < (SELECT max(id) FROM campaigns WHERE outcome NOT NULL)
        AND id < (SELECT campaign FROM phases ORDER BY step DESC LIMIT 1)
        AND id NOT IN (SELECT campaign FROM models ORDER BY number DESC LIMIT ?2)
        AND id NOT IN (SELECT campaign FROM models JOIN site ON key = 'pinned' AND value = number)
        AND (outcome NOT NULL OR id IN (SELECT campaign FROM phases))
    LIMIT 1
"""


def prune(store: Store) -> bool:
    """Drop a little of what has expired, so that no poll takes long. True if there may be more."""
    db, now_ms = store.db, store.clock()
    first_day = now_ms // DAY_MS - KEPT_DAYS
    for table, key in (("animal_days", "animal"), ("farm_days", "farm")):
        old = f"SELECT day, {key} FROM {table} WHERE day < ? LIMIT {_ROWS_AT_ONCE}"
        if db.execute(f"DELETE FROM {table} WHERE (day, {key}) IN ({old})", (first_day,)).rowcount:
            return True
    before_s = (now_ms - KEPT_CAMPAIGN_DAYS * DAY_MS) // 1000
    if campaign := db.execute(_SPENT_CAMPAIGN, (before_s, KEPT_MODELS)).fetchone():
        db.execute(
            "DELETE FROM exchanges WHERE step IN (SELECT step FROM phases WHERE campaign = ?)", campaign
        )
        db.execute("DELETE FROM phases WHERE campaign = ?", campaign)
        db.execute("UPDATE campaigns SET outcome = NULL, plan = '{}' WHERE id = ?", campaign)
        return True
    # An animal that has not been scored for as long as scores are kept has left the herd.
    db.execute(
        "DELETE FROM animals WHERE max(time_ms, coalesce(gone_ms, 0)) < ?", ((first_day - 1) * DAY_MS,)
    )
    return False
