"""A daily export, through a real gateway, to the farm's list."""

from contextlib import closing

from support import wait_until
from support.dairy import DAY, HOUR, Dairy
from support.herds import change, herd_days, herd_task


def test_a_weeks_export_gives_a_list_and_its_withdrawals(broker, tmp_path, monkeypatch):
    table = herd_days(cows=20, days=7).drop(columns="farm").assign(treatment="")
    table.loc[table["cow"] == "3", ["milk_yield", "conductivity"]] = 30, 6
    change(table, [3], [6], milk_yield=0.75, conductivity=1.15)
    table.loc[change(table, [4], [0, 6]), "treatment"] = "penicillin"
    table.loc[change(table, [5], [0]), "treatment"] = "penicillin"
    with closing(Dairy(herd_task(), broker, tmp_path, monkeypatch)) as farm:
        last_ms = farm.now - HOUR
        table["time"] = [last_ms - (6 - row // 20) * DAY for row in range(len(table))]
        farm.export("week.csv", table.to_dict("records"))
        farm.record("6", "withdrawal_h", "pirlimycin", last_ms)
        wait_until(lambda: "yield down 25%, conductivity up" in farm.page())
        hours = {cow: (until_ms - last_ms) // HOUR for cow, until_ms in farm.withheld().items()}
        assert hours == {"4": 72, "6": 36}
