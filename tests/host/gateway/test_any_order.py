"""Whatever the order of arrival, the site ends with what a plain reference finds from the final records."""

import random
from contextlib import closing
from dataclasses import dataclass, replace

import pytest

from support.dairy import DAY, FARM, HOUR, MINUTE, Dairy, iso, temperatures

COWS = ("Daisy", "982 000001234567", "7", "8")
HOURS = {"pirlimycin": 36, "penicillin": 72, "ceftiofur": 168}
CALM_READINGS = 12  # in a row, which end a fever
CELLS_LIMIT, CELLS_COUNT_FOR = 400, 35 * DAY


@dataclass(frozen=True)
class Fact:
    cow: str
    time_ms: int
    channel: str
    value: object


def reference(facts, now_ms):
    """The open alerts and the withdrawals' ends. No old sale is of a tag's present cow."""
    alerts, withheld = [], {}
    for cow in COWS:
        hers = sorted((fact for fact in facts if fact.cow == cow), key=lambda fact: fact.time_ms)
        of = lambda channel: [fact for fact in hers if fact.channel == channel]  # noqa: B023, E731
        ends = [fact.time_ms + HOURS[fact.value] * HOUR for fact in of("withdrawal_h")]
        if max(ends, default=0) > now_ms:
            withheld[cow] = max(ends)
        if any(fact.time_ms > now_ms - DAY for fact in of("sale")):
            continue
        recent = [fact.value for fact in of("body_temp_c") if fact.time_ms > now_ms - DAY]
        if max(recent[-CALM_READINGS:], default=0) > 39.5:
            alerts.append((cow, "body_temp_c"))
        counts = of("somatic_cells")
        if counts and counts[-1].value > CELLS_LIMIT and counts[-1].time_ms > now_ms - CELLS_COUNT_FOR:
            alerts.append((cow, "somatic_cells"))
    return sorted(alerts), withheld


class Story:
    def __init__(self, farm, seed):
        self.farm, self.luck = farm, random.Random(seed)
        self._minutes = iter(self.luck.sample(range(1, 60), 59))
        self.exported = [self._some_record(("withdrawal_h", "somatic_cells")) for _ in range(12)]
        for cow in COWS:
            for until_ms in self.luck.sample([farm.now, farm.now - 9 * DAY, farm.now - 30 * DAY], 2):
                fever_at = self.luck.randrange(40)
                for at, row in enumerate(temperatures(cow, until_ms, 30)):
                    level = row["body_temp_c"] + 2 * (fever_at <= at < fever_at + 4)
                    self.exported.append(Fact(cow, row["time"], "body_temp_c", round(level, 2)))
        if seed % 2:
            self.luck.shuffle(self.exported)
        self.files = [self.exported[at : at + 42] for at in range(0, len(self.exported), 42)]
        self.typed, self.uploads = {}, []  # those that stand, by id; and the files of them

    def spelt(self, cow):
        return self.luck.choice([cow, cow.upper(), cow.replace(" ", "")])

    def export(self, number):
        columns = {"withdrawal_h": "treatment"}
        rows = [
            {
                "cow": self.spelt(fact.cow),
                "time": fact.time_ms,
                columns.get(fact.channel, fact.channel): fact.value,
            }
            for fact in self.files[number]
        ]
        self.farm.export(f"{self.luck.random()}.csv", rows, wait=self.luck.random() < 0.7)

    def type_one(self):
        fact = self._some_record(("withdrawal_h", "somatic_cells", "sale"))
        self.typed[self._enter(fact)] = fact
        assert self._enter(fact) is None

    def upload_one(self):
        fact = self._some_record(("withdrawal_h", "somatic_cells"))
        self.uploads.append(
            f"cow,time,{fact.channel}\n{fact.cow},{iso(fact.time_ms)},{fact.value}\n".encode()
        )
        self.farm.person.upload(f"{FARM}/records/file", self.uploads[-1])
        self.typed[self.farm.site.rows("SELECT max(id) FROM records WHERE author = 'op'")[0][0]] = fact

    def upload_again(self):
        if self.uploads:
            assert (
                "0 records taken"
                in self.farm.person.upload(f"{FARM}/records/file", self.luck.choice(self.uploads)).text
            )

    def correct_one(self):
        if self.typed:
            wrong = self.luck.choice(list(self.typed))
            old = self.typed.pop(wrong)
            other = self._some_record([old.channel])
            change = self.luck.choice(["cow", "time_ms", "value", "value", None])
            fact = replace(old, **{change: getattr(other, change)}) if change else replace(old, value=None)
            made = self._enter(fact, corrects=wrong)
            if change:
                self.typed[made or wrong] = fact

    def restart_gateway(self):
        self.farm.stop()
        self.farm.start()

    def _enter(self, fact, **more):
        return self.farm.record(self.spelt(fact.cow), fact.channel, fact.value, fact.time_ms, **more)

    def _some_record(self, channels):
        """No two are within a period of each other, or near the moment when they would stop counting."""
        channel, luck = self.luck.choice(channels), self.luck
        hours, values = {
            "withdrawal_h": ([0, 5, 30, 60, 100, 200, 1440], list(HOURS)),
            "somatic_cells": ([0, 24, 100, 480, 700, 1000], [90, 150, 500, 900]),
            "sale": ([0, 1500, 2000], [1]),
        }[channel]
        time_ms = self.farm.now - luck.choice(hours) * HOUR - next(self._minutes) * 3 * MINUTE
        return Fact(luck.choice(COWS), time_ms, channel, luck.choice(values))


@pytest.mark.parametrize("seed", range(3))
def test_any_order_repeats_corrections_restarts_and_a_restore(dairy, broker, tmp_path, monkeypatch, seed):
    monkeypatch.setattr("byre.windowed.gateway.showing._CHECKPOINT_ROWS", 20)
    with closing(Dairy(dairy, broker, tmp_path, monkeypatch)) as farm:
        story = Story(farm, seed)
        for cow in COWS:  # a tag is shown as it was first spelt
            farm.record(cow, "diagnosis", 0)
        numbers = [*range(len(story.files)), *story.luck.sample(range(len(story.files)), 2)]
        steps = [lambda number=number: story.export(number) for number in numbers]
        steps += [story.type_one] * 8 + [story.upload_one, story.upload_again] * 2 + [story.correct_one] * 6
        steps += [story.restart_gateway, story.restart_gateway, farm.serve]
        story.luck.shuffle(steps)
        back_up_at = story.luck.randrange(len(steps) - 6)
        for at, step in enumerate(steps):
            if at == back_up_at:
                farm.back_up()
                kept = dict(story.typed), list(story.uploads)
            if at == back_up_at + 6:  # what was typed since is lost, but what the gateway read is not
                farm.restore()
                story.typed, story.uploads = kept
            step()
        farm.export("last.csv", [{"time": farm.now, "nh3_ppm": 5}])
        expected = reference([*story.exported, *story.typed.values()], farm.now)
        assert (farm.open_alerts(["limit"]), farm.withheld()) == expected
