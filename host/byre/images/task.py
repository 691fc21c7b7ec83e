"""What the file of an image or crop-map task may say, and what follows.

docs/reference/images.md has the main settings, and the comments here explain the rest.
"""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from byre.images import scaling, shapes
from byre.task import base
from byre.task.base import BaseModelSection, BasePrivacy, BaseStrategy, BaseTask, checksum
from byre.task.fields import HOUR_MS, Milliseconds, Section

MAX_PARAMETERS = 2_000_000
MAX_DENSE_PARAMETERS = 250_000  # so that a whole model fits one of the broker's packets
CLASS = struct.Struct("<H")  # a score's detail: its place among the classes, or past them if there is none
Release = Literal["census", "histogram", "gradient", "evaluation"]
Width = Annotated[int, Field(ge=4, le=512, multiple_of=4)]


class Table(Section):
    node: str | None = None  # the level whose places are the nodes; by default the finest that the data has
    deal: int = Field(default=10, ge=1, le=500)  # nodes to deal the examples to, if it has none
    band_order: tuple[str, ...] = ()  # in a file that does not name its bands


class Images(Section):
    target: str = "class"  # the column of the predictions
    classes: tuple[str, ...] = Field(min_length=2, max_length=1000)
    size: int = Field(default=48, ge=8, le=256)
    colour: bool = True

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("a class is listed twice; remove one")
        return self


class Scenes(Section):
    target: str = "crop"  # the column of the predictions
    bands: tuple[str, ...] = Field(min_length=1, max_length=32)
    crops: dict[str, Annotated[int, Field(ge=0, le=65535)]] = Field(min_length=2, max_length=1000)
    unlabelled: int = Field(default=0, ge=0, le=65535)
    background: str | None = None
    size: int = Field(default=16, ge=8, le=256)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.crops)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({*self.crops.values(), self.unlabelled}) <= len(self.crops):
            raise ValueError("two crops, or a crop and `unlabelled`, share a number; give each its own")
        if self.background is not None and self.background not in self.crops:
            raise ValueError(f"the background {self.background!r} is not among the crops; add it")
        return self


class Model(BaseModelSection):
    backbone: str = Field(default="facebook/dinov2-small", min_length=1)
    features: int = Field(default=384, ge=8, le=2048)  # numbers kept of the backbone's output
    correct: bool = True  # on each node, from its own examples
    widths: tuple[Width, ...] = Field(default=(16, 16, 32, 32), min_length=1, max_length=6)  # channels
    dense: Width = 64  # units in the CNN's hidden layer
    pooling: Literal["flatten", "global"] = "flatten"  # "global" keeps each channel's mean and maximum
    normalise: bool = False  # group normalisation
    dropout: float = Field(default=0.1, ge=0, le=0.9)  # the share of channels dropped in training
    own_priors: bool = False  # train with each node's own mix of classes added to the outputs
    loss_ratio: float = Field(default=0.5, ge=0, le=1)  # cross-entropy's share of the loss, beside Dice
    threshold: float = Field(default=0, ge=0, lt=1)  # less sure answers are background, or nothing
    seed: int = Field(default=0, ge=0, lt=2**32)  # of the first weights

    @field_validator("backbone")
    @classmethod
    def _whole_path(cls, name: str) -> str:
        """So that a run or a gateway finds a folder from anywhere."""
        folder = Path(name).expanduser()
        return str(folder.resolve()) if folder.is_dir() else name


class Training(Section):
    epochs: float = Field(default=5, gt=0, le=100)
    batch: int = Field(default=10, ge=1, le=4096)
    learning_rate: float = Field(default=0.001, gt=0, le=1)
    decay: bool = True  # lower the learning rate over the rounds
    flips: bool = False  # flip and turn the examples at random
    shift: int = Field(default=0, ge=0, le=32)  # move the examples by up to so many pixels


class Privacy(BasePrivacy):
    releases: tuple[Release, ...] = ("census", "histogram", "gradient", "evaluation")
    clip: float = Field(default=1, gt=0, le=100)
    steps: int = Field(default=1, ge=1, le=4096)
    learning_rate: float = Field(default=0.01, gt=0, le=1)


class Strategy(BaseStrategy):
    fraction: float = Field(default=1, gt=0, le=1)  # the share of nodes in a round of "fedavg"
    momentum: float = Field(default=0, ge=0, lt=1)  # the coordinator's, in "fedavg"
    codec: Literal["top-k", "dense"] = "top-k"
    uplink_bytes: int = Field(default=4000, ge=100, le=65535)  # for each node and round
    downlink_bytes: int = Field(default=12000, ge=100, le=500_000)
    top_k: int | None = Field(default=None, ge=1)  # the most entries in an update
    min_examples: int = Field(default=50, ge=0)  # a site waits for this many
    deadline: Milliseconds = Field(default=HOUR_MS, gt=0)
    # For "fedlo" and its variations.
    verify: bool = True
    leap_from: Literal["shared", "own"] = "shared"


class Task(BaseTask):
    table: Table = Table()
    images: Images | None = None
    scenes: Scenes | None = None
    model: Model
    training: Training = Training()
    privacy: Privacy = Privacy()
    strategy: Strategy = Strategy()

    @property
    def inputs(self) -> Images | Scenes:
        inputs = self.images or self.scenes
        assert inputs
        return inputs

    @property
    def backbone(self) -> str | None:
        return self.model.backbone if self.model.kind == "pretrained" else None

    @property
    def colours(self) -> int:
        """Of an image, or the bands of a scene."""
        return len(self.inputs.bands) if isinstance(self.inputs, Scenes) else 3 if self.inputs.colour else 1

    @property
    def channels(self) -> int:
        """Of what the trained network is given."""
        return self.model.features + shapes.COLOUR_BINS if self.backbone else self.colours

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_a_head(cls, settings: Any) -> Any:
        """Its messages are small, so they go whole."""
        if settings["model"]["kind"] != "pretrained":
            return settings
        usual = {
            "images": {"size": 168},
            "strategy": {"name": "fedsgd", "uplink_bytes": 65535, "downlink_bytes": 500_000},
        }
        given = {"strategy": {}} | settings
        return given | {
            name: usual[name] | given[name] for name in usual if isinstance(given.get(name), dict)
        }

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        wanted, other = ("scenes", "images") if self.model.kind == "unet" else ("images", "scenes")
        if getattr(self, other) or not getattr(self, wanted):
            raise ValueError(f'model.kind = "{self.model.kind}" takes [{wanted}], and no [{other}]')
        if self.inputs.target in ("row", "node", "time", "file", "probability", "share", "map"):
            raise ValueError(f"the target's name {self.inputs.target!r} is taken; choose another")
        if self.scenes and self.scenes.size % (halvings := 2 ** (len(self.model.widths) - 1)):
            raise ValueError(f"scenes.size must be a multiple of {halvings} for these model.widths")
        return self


@dataclass(frozen=True)
class Compiled(base.Compiled):
    family = "images"
    strategies = "byre.images.strategies"
    runs_on_board = False
    gateway = "byre.images:run_gateway"
    frame_bytes = 1 << 19
    scores_files = True
    name_bytes = 120

    task: Task

    @property
    def detail_bytes(self) -> int:
        return CLASS.size

    def describe_score(self, best: int, score: float, detail: bytes = b"") -> str:
        classes = self.task.inputs.classes
        if len(detail) != CLASS.size or (place := CLASS.unpack(detail)[0]) >= len(classes):
            return "undecided"
        return f"{classes[place]}, {score:.0%}" + " of the scene" * bool(self.task.scenes)

    @cached_property
    def layers(self) -> list[shapes.Shape]:
        return _layers(self.task)

    @property
    def weights(self) -> int:
        return shapes.count(self.layers)

    @property
    def dense(self) -> bool:
        return self.task.strategy.codec == "dense"


def compile_task(task: Task) -> Compiled:
    weights, dense = shapes.count(_layers(task)), task.strategy.codec == "dense"
    if weights > (most := MAX_DENSE_PARAMETERS if dense else MAX_PARAMETERS):
        raise ValueError(
            f"model: it has {weights:,} weights, and the {task.strategy.codec} codec takes {most:,}; "
            "narrow model.widths, or lower the size."
        )
    inputs, model = task.inputs, task.model
    layout = checksum(inputs.size, task.scenes.bands if task.scenes else task.colours)
    backbone = [Path(task.backbone).name] if task.backbone else []  # the same, on the hub or in a folder
    form = {
        "id": checksum(layout, inputs.classes, _layers(task), model.normalise, model.seed, dense, *backbone),
        "layout": layout,  # changes with what makes two examples the same
        "parameters": weights * (4 if dense else 1),
        "scaling": scaling.kind_of(task.backbone).words(task.channels, len(inputs.classes)),
    }
    return Compiled(task, form, channels={})


def _layers(task: Task) -> list[shapes.Shape]:
    model, classes = task.model, len(task.inputs.classes)
    if task.backbone:
        return shapes.head(task.channels, classes)
    if task.scenes:
        return shapes.unet(2 * task.channels - 1, model.widths, classes)  # see `Scaling.apply`
    # What the first dense layer sees of each channel: every place, or the mean and the most of them.
    places = math.ceil(task.inputs.size / 2 ** len(model.widths)) ** 2 if model.pooling == "flatten" else 2
    return shapes.cnn(task.channels, places, model.widths, model.dense, classes)
