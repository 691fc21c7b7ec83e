"""A node of each family behind one interface, for the tests that every family must pass.

Making another on the same folder is a restart. With `changed`, one of its readings has other values.
"""

import asyncio
import struct
import zlib
from dataclasses import replace
from functools import cache

import numpy as np

from byre.coordinator.events import pack_subject
from byre.spectra.rows import Network, Row, draft
from byre.task import compile_task, load_task
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_node import frames
from byre_node.kernels.readings import BAD, MISSING, TOP
from byre_node.privacy.noise import Noise
from byre_node.spectra import sums, trainer
from byre_node.spectra.rows import ROW_FORMAT
from byre_node.windowed.training.releases import COMPARISON_FORMAT, CORRECTING, GRADIENT_FORMAT
from support import pictures, rig, spectra_rig


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


class Gated:
    """`plain` is the kind and arguments of a sound request, once `begin` has been called."""

    may_fail = True  # after it has paid, for a request that makes no sense

    def send(self, frame):
        """The answer, if it has one."""
        frame = frames.Frame(frame)
        if frame.kind in (frames.ASK, frames.ADOPT):
            return bytes(asyncio.run(self.trainer.answer(frame)))
        try:
            self.take(frame)
        except (ValueError, struct.error) as error:  # the link drops such a frame
            return repr(error)
        return None

    @property
    def trainer(self):
        return self.node.trainer

    def request(self, step, cost, release=None, selection=1, need=0, seen=0, limit_bytes=400):
        kind, arguments = release or self.plain
        body = struct.pack(frames.ASK_FORMAT, kind, selection, need, cost, seen, limit_bytes) + arguments
        return bytes(frames.encode(frames.ASK, self.compiled.id, body, step, self.node.model.draft_version))

    def begin(self, step, **fields):
        """Whatever must come before `plain`. Returns what that cost."""
        return sum(bool(self.send(frame)) for frame in self.opening(step, **fields))

    def opening(self, step, **fields):
        return ()

    def whole(self, payload):
        """The frame that makes this the draft."""
        return frames.encode(frames.CHUNK, self.compiled.id, bytes(4) + payload, 0, zlib.crc32(payload))


class Windowed(Gated):
    plain = 0, b""
    settings = ()
    may_fail = False

    def __init__(self, folder, settings=None):
        self.compiled = self._compile(*self.settings)
        self.farm = rig.Farm(self.compiled, folder, settings=settings)
        self.node = self.farm.node

    @staticmethod
    @cache
    def _compile(*settings):
        record = "channels.cells={range=[0, 100], usual=[20, 60], valid_for='3h', features=['latest']}"
        return rig.small_task(record, "privacy.share=alerts", *settings)

    def read(self, changed=False, start=0):
        table = rig.small_table(1, start + 40).assign(cells=np.nan)[start:]
        if changed:  # the last, which the node also holds as the animal's latest
            table.loc[table.index[-1], ["temp", "ph", "ill"]] = 34.5, 7.9, 1 - table["ill"].iloc[-1]
        table.loc[table.index[-1], "cells"] = 90 if changed else 10
        self.farm.feed(table)
        return self

    def take(self, frame):
        if frame.kind == frames.RECORD:
            return self.node.take_record(frame.body)
        if frame.kind == frames.REVIEW:
            return self.node.take_review(frame.body)
        return self.farm.receive(frames.encode(frame.kind, frame.task, frame.body, 0, frame.model))

    def hostile_release(self, rng):
        kind = pick(rng, *range(11), 4, 4, 5)
        if kind == CORRECTING + 1:
            mean, clip = pick(rng, -32768, 0, 32767), pick(rng, 1, 2048, 65535)
            return kind, struct.pack(COMPARISON_FORMAT, mean, clip, pick(rng, 0, 255, 255), 255)
        if kind in (1, 2):
            return kind, bytes(rng.integers(0, self.node.task.features, pick(rng, 1, 2, 3, 12)).tolist())
        clip, steps = pick(rng, 1, 2, 16, 128, 256), pick(rng, 1, 1, 2, 3)
        rest = pick(rng, 1, 300, 1 << 21), pick(rng, 0, 4096), pick(rng, 0, 4096)
        weights = bytes([pick(rng, 0, 1, 255, 255), pick(rng, 0, 255, 255)])
        gradient = struct.pack(GRADIENT_FORMAT, pick(rng, 0, 1, 65535), clip, steps, *rest) + weights
        return kind, bytes([pick(rng, 0, 255)]) * int(kind > 4) + gradient

    def hostile_frame(self, rng):
        task = self.node.task
        time_ms = rig.START_MS + pick(rng, 0, 20, 38, 39, 39, 40, 900) * task.period_ms
        if rng.random() < 0.1:
            return frames.encode(frames.REVIEW, task.id, struct.pack("<q", time_ms))
        if rng.random() < 0.5:
            channel = rng.integers(len(self.compiled.channels) + 1)
            about = pick(rng, pack_subject("herd"), bytes(16)), rng.integers(4), channel
            record = struct.pack(
                frames.EVENT_FORMAT, time_ms, *about, pick(rng, 0, 1, TOP, BAD, BAD, MISSING)
            )
            return frames.encode(frames.RECORD, task.id, record)
        if rng.random() < 0.5:
            return self.whole(pick(rng, rng.bytes(task.parameters), b"\xff" * task.parameters))
        scaling = np.array([pick(rng, 0, 1, 256, 16384, 65535) for _ in range(task.scaling)], "<u2")
        return frames.encode(frames.SCALING, task.id, scaling.tobytes())

    def couple(self, coupling, patch):
        add = Noise.add

        def coupled(noise, values, at, end, sigma):
            exact = np.array(values[at:end], float)
            done = at
            while done < end:
                done = add(noise, values, done, end, sigma)
            for i, value in enumerate(coupling(exact, list(values[at:end]), sigma), at):
                values[i] = value
            return end

        patch.setattr(Noise, "add", coupled)


class Attention(Windowed):
    settings = "model.kind=attention", "model.hidden=4", "window.train_on=every", "window.min_readings=1"


class Daily(Windowed):
    """The task whose model corrects a first-week score. Its labels are outcomes."""

    @staticmethod
    @cache
    def _compile():
        return compile_task(load_task("dairy-herd", ["privacy.share=alerts", "model.trees=32"]))

    def read(self, changed=False, start=0):
        for day in range(start, start + 60):
            milk, conductivity = (2, 11) if changed and day == 20 else (30 + day % 3, 5)
            for cow in ("herd", "1", "2", "3"):  # of whom some are held out, to judge the correction
                self.farm.take(day, cow, milk_yield=milk, conductivity=conductivity)
                milk, conductivity = 30 + day % 3, 5
        self.node.pipeline.finish()
        return self


class Spectra(Gated):
    plain = trainer.GRAM, struct.pack(trainer.GRAM_FORMAT, 1, 1, 0, 255, 3000)

    def __init__(self, folder, settings=None):
        self.compiled = self._compile()
        self.node = spectra_rig.boot(self.compiled, folder, **settings or {})

    @staticmethod
    @cache
    def _compile():
        return spectra_rig.small("privacy.epsilon=8", "privacy.masking=false", "model.kind=nnpls")

    def read(self, changed=False, start=0):
        spectra = synthetic_spectra(self.compiled, 8, seed=start)
        if changed:
            spectra.raw[-1], spectra.labels[-1] = 1.9, (9, np.nan)
        spectra_rig.feed(self.compiled, self.node, spectra)
        return self

    def take(self, frame):
        self.node.take_model(frame)

    def opening(self, step, **fields):
        """The first row is near -1 for a usual fat, and near 1 for the changed sample's."""
        points = np.eye(self.compiled.points) / 2**20
        rows = Row(target=0, gain=0.4 / 3277, offset=-2.6), Row(points[0]), Row(points[9])
        yield self.whole(draft(b"".join(row.pack(1024) for row in rows)))
        yield self.request(step, 1, (trainer.PROJECT, b"\3"), **fields)

    def hostile_release(self, rng):
        kind = pick(rng, *range(8), trainer.PROJECT, *[trainer.GRAM, trainer.UPDATE] * 8)
        if kind == trainer.GRAM:
            columns = pick(rng, (1, 1, 0), (1, 1, 0), (2, 2, 1), (0, 0, 1), (2, 1, 9))
            rest = pick(rng, 255, 255, 255, 0), pick(rng, 0, 1, 1, 3000, 65535)
            return kind, struct.pack(trainer.GRAM_FORMAT, *columns, *rest)
        if kind == trainer.UPDATE:
            steps, rate, clip = pick(rng, 1, 3), pick(rng, 1, 16384), pick(rng, 0, 1, 2048, 32768)
            blend, size = pick(rng, (0, 0), (0, 0), (0, 0), (128, 0), (0, 50))
            return kind, struct.pack(trainer.UPDATE_FORMAT, 2, steps, blend, rate, clip, size, 5)
        return kind, bytes([3])

    def hostile_frame(self, rng):
        if rng.random() < 0.6:
            weights = rng.normal(0, pick(rng, 4096, 1e6), 9)
            return self.whole(draft(Network(2, weights, 0, 1).pack()))
        rows = b""
        for _ in range(3):
            target = pick(rng, 255, 255, 0, 1, 1, 5)
            gain = pick(rng, 0, 1, 1 << 40) * (target != 255)
            head = 1, target, pick(rng, 0, 20, 30, 255), 255, 0, gain, pick(rng, 0, -1 << 35, 1 << 62)
            rows += struct.pack(ROW_FORMAT, *head) + rng.bytes(2 * self.compiled.points)
        return self.whole(draft(rows))

    def couple(self, coupling, patch):
        add_noise = sums.Sums.add_noise
        Windowed.couple(self, coupling, patch)

        def coupled(totals, count, noise, sigma):
            exact = np.array([totals.get(lane) for lane in range(count)], float)
            add_noise(totals, count, noise, sigma)
            noisy = coupling(exact, [totals.get(lane) for lane in range(count)], sigma)
            for lane, value in enumerate(noisy):
                totals.put(lane, value)

        patch.setattr(sums.Sums, "add_noise", coupled)


class Images(Gated):
    plain = 0, b""

    def __init__(self, folder, settings=None):
        pictures.needs_extra()
        from byre.images.node import Node

        self.compiled = self._compile()
        self.node = Node(
            self.compiled, self.compiled.permissions() | (settings or {}), folder, lambda: bytes(32)
        )

    @staticmethod
    @cache
    def _compile():
        return pictures.cnn()

    def read(self, changed=False, start=0):
        from byre_emulation.images import synthetic

        examples = synthetic.examples(self.compiled.task, 80)[start : start + 6]
        if changed:
            examples = replace(examples, inputs=examples.inputs.copy(), labels=examples.labels.copy())
            examples.inputs[-1], examples.labels[-1] = 255, (examples.labels[-1] + 1) % 3
        self.node.show(examples)
        return self

    def take(self, frame):
        self.node.receive(frame)

    def hostile_release(self, rng):
        from byre.images.wire import Order

        order = Order(pick(rng, 0, 1), pick(rng, 1e-3, 1), 1, pick(rng, 1, 2), pick(rng, "fedlo", "fedpso"))
        return rng.integers(7), order.pack()

    def hostile_frame(self, rng):
        size = self.compiled.parameters
        return self.whole(pick(rng, rng.bytes(size), b"\xff" * size))

    def couple(self, coupling, patch):
        from byre.images.noise import Noise
        from byre.task.privacy import deviation

        add = Noise.add

        def coupled(noise, exact, sensitivity, cost):
            noisy = add(noise, exact, sensitivity, cost)
            return coupling(np.asarray(exact, float), noisy, deviation(sensitivity, cost))

        patch.setattr(Noise, "add", coupled)
