"""`byre gateway` for a windowed task: the board's firmware under CPython, fed from exported tables.

`byre.windowed.exports` turns files into batches of rows. Everything from there to the node is here:

archive.py     keeps the rows, so that they can be gone through again in order of time
showing.py     runs them through the firmware for scores and alerts, again whenever rows come late
telling.py     tells the site how that differs from what it has been told
own_site.py    works out what the site would hold, so that the farm has its list with no link
teaching.py    offers each row to training, once only
running.py     the loop that joins these to the link
"""

from byre.windowed.gateway.running import run

__all__ = ["run"]
