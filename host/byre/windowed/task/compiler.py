"""Compile a task to the numbers and tables that `byre_node.task` loads."""

import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from byre.task import base
from byre.task.base import Table, budget_of, checksum, pack_tables
from byre.task.channel import Channel
from byre.task.fields import DAY_MS, MINUTE_MS
from byre.windowed.task import footprint, forest, tables
from byre.windowed.task.conditions import Conditions
from byre.windowed.task.events import finding_labels
from byre.windowed.task.features import Feature, features_of, phrase
from byre.windowed.task.schema import Task
from byre_node.kernels.readings import TOP
from byre_node.privacy.ledger import MAX_BLOCKS
from byre_node.task import FORMAT
from byre_node.windowed import task as firmware
from byre_node.windowed.learners.attention import row_width
from byre_node.windowed.training.releases import BINS, HISTOGRAMS

MAX_FEATURES = 128
MAX_MODALITIES = 8
MAX_PARAMETERS = 16384
MAX_UNITS = 32768  # so that no sum leaves 30 bits
BASELINE_SHARE = 0.03
_WEEK_MS = 7 * DAY_MS
_LISTING = ("lister", "listed", "averages", "stage_at", "signs", "terms", "conditions")
_LABEL_SOURCES = {"column": firmware.COLUMN, "outcomes": firmware.OUTCOMES, "breach": firmware.BREACHES}


@dataclass(frozen=True)
class Compiled(base.Compiled):
    """A task of the windowed family, with what follows from it."""

    family = "windowed"
    strategies = "byre.strategies"
    gateway = "byre.windowed.gateway:run"
    takes_sensors = True
    sends_summaries = True

    task: Task
    features: list[Feature]
    modalities: list[str]
    conditions: Conditions

    @cached_property
    def node(self) -> firmware.Task:
        return firmware.Task(json.loads(self.json()))

    @property
    def limits_checksum(self) -> int:
        return zlib.crc32(self.node.animal_rules, zlib.crc32(self.node.barn_rules))

    @property
    def longest_gap_ms(self) -> int:
        return (self.node.max_step + 2) * self.node.period_ms

    @property
    def history_units(self) -> int:
        """How many units a node's history is sure to hold."""
        return (self.node.max_blocks - 1) * self.node.block_units

    @property
    def history_days(self) -> float:
        """How long a full herd's history lasts."""
        return self.history_units * self._unit_every_ms(self.most_animals) / self.most_animals / DAY_MS

    def _unit_every_ms(self, animals: int) -> int:
        """How often a training unit of one animal is kept."""
        task = self.node
        return (task.keep_every + (animals * task.thinning >> 10)) * task.size * task.period_ms

    @property
    def most_animals(self) -> int:
        return self.task.herd.max_animals

    def reading_groups(self, animals: int) -> dict[str, list[float]]:
        """With a campaign each week. An illness is taken to show for two days."""
        target, every_ms = self.task.target, self._unit_every_ms(animals)
        spans = {"illness": 2 * DAY_MS}
        if target.source == "outcomes":
            spans["diagnosis"] = target.before + target.after + target.recovery
        spans["year"] = 52 * _WEEK_MS
        step_ms = max(_WEEK_MS, every_ms)
        return {
            name: [max(1, min(step_ms, span_ms - at) / every_ms) for at in range(0, span_ms or 1, step_ms)]
            for name, span_ms in spans.items()
            if self.table.time
        }

    @property
    def table(self) -> Table:
        return self.task.table

    @property
    def named_channels(self) -> dict[str, Channel]:
        return self.task.channels

    @property
    def target_name(self) -> str:
        return self.task.target_name

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.task.target.classes or ())

    @property
    def outcome_name(self) -> str:
        return self.target_name if self.task.target.source == "outcomes" else ""

    @property
    def findings(self) -> dict[str, int | None]:
        labels = finding_labels(self.task)
        return labels if self.outcome_name else dict.fromkeys(labels)

    @property
    def has_risk(self) -> bool:
        return self.task.classes == 2

    @property
    def warning_ms(self) -> int:
        return self.task.target.before

    @property
    def burst_rate_hz(self) -> int:
        return self.form["burst_rate_hz"]

    @property
    def detail_bytes(self) -> int:
        """Two features by number, and then a level for each modality."""
        return 2 + self.node.shape[2]

    def describe_score(self, best: int, score: float, detail: bytes = b"") -> str:
        if self.has_risk or best >= len(self.class_names):
            return f"{score:.0%}"
        return f"{self.class_names[best]} ({score:.0%})"

    def causes(self, detail: bytes) -> list[str]:
        return [phrase(self.features[i].title) for i in detail[:2] if i < len(self.features)]

    def parts(self, detail: bytes) -> dict[str, float]:
        return {name: (level - 128) / 16 for name, level in zip(self.modalities, detail[2:], strict=False)}

    def cause_name(self, index: int) -> str:
        return self.features[index].name if index < len(self.features) else ""

    def describe_cause(self, name: str) -> str:
        return next((phrase(each.title) for each in self.features if each.name == name), "")

    @property
    def scores_untrained(self) -> bool:
        return bool(self.node.lister and self.conditions.signs)

    @property
    def case_weight(self) -> float:
        """How many times its share a case's window counts in training, where it has its unit to itself."""
        target, windows = self.task.target, self.node.unit_windows
        covered = (target.before + target.after) // self.node.period_ms + 1
        return windows / min(windows, covered) if target.source == "outcomes" else 1

    def with_form(self, stored: dict[str, Any]) -> Self:
        """The list is no part of a model, so it follows the task as it is read now."""
        if stored["layout"] == self.form["layout"]:
            tables = stored["tables"] | {
                key: self.form["tables"][key] for key in _LISTING if key in self.form["tables"]
            }
            stored = (
                stored | {key: self.form[key] for key in _LISTING if key in self.form} | {"tables": tables}
            )
        return super().with_form(stored)

    def reason(self, code: int) -> str:
        return self.conditions.reason(code)

    def explain(self, about: str) -> tuple[str, str, str] | None:
        return self.conditions.explain(about)

    def describe_listing(self, kind: str, about: str, value: float | None) -> str:
        if kind == "herd change":
            return f"The whole herd: {self.conditions.herd_change(about, int(value or 0))}"
        explained = self.explain(about) if kind == "risk" else None
        return ": ".join(explained[1:]) if explained else ""

    @property
    def history_kilobytes(self) -> int:
        return self.task.history.kilobytes

    def data_files(self) -> list[int]:
        return footprint.data_files(self.node, self.task.strategy.uplink_bytes)

    def economies(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return footprint.economies(self.node, settings)

    def heap_bytes(self, station: Mapping[str, Any] | None) -> int:
        return footprint.heap_bytes(self.node, station) + len(self.json())


def compile_windowed(task: Task) -> Compiled:
    window, target = task.window, task.target
    animal = {name: channel for name, channel in task.channels.items() if channel.scope == "animal"}
    barn = {name: channel for name, channel in task.channels.items() if channel.scope == "barn"}
    # A label travels as a channel of its own, on a scale where class n is n.
    label = {"range": (0, TOP)} | ({} if target.source == "column" else {"valid_for": "0s"})
    animal[task.target_name] = Channel.model_validate(label)
    channels = animal | barn
    features = [feature for name, channel in channels.items() for feature in features_of(name, channel)]
    modalities = list(dict.fromkeys(feature.modality for feature in features))
    _check_size(task, features, modalities)

    animal_starts, animal_words = tables.sections(animal, window)
    barn_starts, barn_words = tables.sections(barn, window)
    sensing = tables.inputs(channels, animal_starts | barn_starts, window) | tables.burst(
        task, list(channels)
    )
    horizon = math.ceil((target.horizon or 0) / window.period)
    if horizon > 60000:
        raise ValueError(f"targets.{task.target_name}.horizon: it is over 60,000 periods; shorten it")
    layout = {
        "channels": "\n".join(channels),
        "animal_channels": len(animal),
        "barn_channels": len(barn),
        "animal_words": animal_words + len(features) * bool(horizon),
        "barn_words": barn_words,
        "waiting_at": animal_words,
        "period_ms": window.period,
        "period_minutes": round(window.period / MINUTE_MS),
        "size": window.size,
        "recent": max(1, window.size // 3),
        "features": len(features),
        "labels": _LABEL_SOURCES[target.source],
        "label_channel": len(animal) - 1,
        "classes": task.classes,
        "horizon": horizon,
        "unit_windows": window.size if window.train_on == "every" and not horizon else 1,
    }
    sensing["ranges"] = ("f", [end for channel in channels.values() for end in channel.range])
    layout_id = checksum(layout, sensing, target.classes)
    model, model_tables = _model(task, features, modalities)

    has_baseline = any(channel.has_baseline for channel in animal.values())
    spans = [target.before, target.after, target.recovery]
    late_ms = target.late + target.before if target.source == "outcomes" else 0
    conditions = Conditions.of(task)
    listing, listing_tables = conditions.form(task, list(channels), animal_starts, features)
    if window.average and not listing:
        raise ValueError("window.average: no sensor is a sign of any condition; add one, or remove this")
    packed = sensing | model_tables | listing_tables
    packed["animal_rules"] = ("H", tables.rules(animal, window, unchecked=task.target_name))
    packed["barn_rules"] = ("H", tables.rules(barn, window))
    packed["lapse_hours"] = ("H", tables.lapse_hours(channels, window, task.target_name))
    packed["spans"] = ("I", [span // MINUTE_MS for span in spans])
    form = {
        "format": FORMAT,
        "layout": layout_id,
        "id": checksum(layout_id, model, model_tables),
        **layout,
        **model,
        **_history(task, 2 * (4 + layout["unit_windows"] * (1 + len(features))), horizon, late_ms),  # type: ignore[operator]
        "max_subjects": task.herd.max_animals,
        "max_step": window.max_step,
        "min_readings": window.least_readings,
        "baseline_slots": window.baseline_readings * has_baseline,
        "baseline_cost": math.ceil((budget_of(task) or 1) * BASELINE_SHARE) * has_baseline,
        "burst_samples": task.burst.samples if task.burst else 0,
        "burst_rate_hz": task.burst.rate_hz if task.burst else 0,
        "late_minutes": late_ms // MINUTE_MS,
        "block_minutes": task.history.days * DAY_MS // MINUTE_MS // (MAX_BLOCKS * 5 // 6),
        "sustain": task.alerts.sustain,
        "calm": task.alerts.calm,
        **listing,
        "tables": pack_tables(packed),
    }
    return Compiled(task, form, channels, features, modalities, conditions)


def _check_size(task: Task, features: list[Feature], modalities: list[str]) -> None:
    if not features:
        raise ValueError('channels: none has features; give one `features = ["mean"]`, for example')
    if len(features) > MAX_FEATURES:
        raise ValueError(f"channels: {len(features)} features are more than {MAX_FEATURES}; remove some")
    if len(modalities) > MAX_MODALITIES:
        raise ValueError(f"channels: {len(modalities)} modalities are more than {MAX_MODALITIES}; join some")
    if task.model.trees < 4 * len(modalities):
        raise ValueError(f"model.trees: each modality needs four; give at least {4 * len(modalities)}")
    sensors = [
        channel for channel in task.channels.values() if channel.scope == "animal" and not channel.is_record
    ]
    limited = any(channel.limits.min is not None or channel.limits.max is not None for channel in sensors)
    if task.target.source == "breach" and not limited:
        raise ValueError(
            f"targets.{task.target_name}: no animal's sensor has a fixed limit to breach; add one"
        )


def _model(task: Task, features: list[Feature], names: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    model = task.model
    modalities = [names.index(feature.modality) for feature in features]
    grown = forest.grow(model, modalities, [feature.is_record for feature in features])
    outputs = 1 if task.classes == 2 else task.classes
    count = len(grown.starts) - 1
    hidden = model.hidden if model.kind == "attention" else 0
    parameters = outputs * model.trees << model.depth
    if hidden:
        parameters += hidden * row_width(len(modalities)) + count * row_width(hidden)
    if parameters > MAX_PARAMETERS:
        raise ValueError(
            f"model: {parameters:,} parameters are more than {MAX_PARAMETERS:,}; use fewer trees"
        )
    wide_sums = max(
        max(2, min(HISTOGRAMS, len(modalities))) * BINS, (task.classes + 2) * (len(modalities) + 1)
    )
    sizes = {
        "parameters": parameters,
        "scaling": 2 * len(modalities) + outputs + 3,
        "sums": max(parameters, wide_sums),
        "wide_sums": wide_sums,
    }
    return {"learner": model.kind, "hidden": hidden, **sizes}, {
        "modalities": ("B", modalities),
        "shape": ("H", [model.depth, outputs, count, *grown.starts]),
        "tests": ("B", grown.tests.ravel().tolist()),
        "cuts": ("I", grown.cuts.view("<u4").ravel().tolist()),
    }


def _history(task: Task, unit_bytes: int, horizon: int, late_ms: int) -> dict[str, int]:
    """Keep few enough units that the history lasts its days, and until their labels have come."""
    block_units = min(MAX_UNITS, 1024 * task.history.kilobytes // unit_bytes) // MAX_BLOCKS
    if not block_units:
        raise ValueError(f"history.kilobytes: a unit takes {unit_bytes:,} bytes; give more room")
    span_ms = task.history.days * DAY_MS
    if span_ms <= late_ms:
        raise ValueError(f"history.days: labels may come after {late_ms / DAY_MS:g} days; keep it for longer")
    units_an_animal = span_ms / (task.window.size * task.window.period)
    return {
        "max_blocks": MAX_BLOCKS,
        "block_units": block_units,
        "keep_every": 1 + math.ceil(horizon / task.window.size),
        # Leave a sixth of the blocks spare, since each campaign seals one before it is full.
        "thinning": math.ceil(1024 * units_an_animal / (block_units * MAX_BLOCKS * 5 / 6)),
    }
