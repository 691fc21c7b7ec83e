"""The node's side of a fit: sum, add noise, mask, pay, and only then reply."""

from binascii import crc32
from hashlib import sha256
from struct import calcsize, pack, unpack, unpack_from

from byre_node import frames
from byre_node.compat import const, zeros
from byre_node.privacy.noise import Noise
from byre_node.spectra.masking import KEY_BYTES, Masks
from byre_node.spectra.model import DRAFT
from byre_node.spectra.network import Network
from byre_node.spectra.sums import CLIPPED, Sums

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.spectra.node import Node

# What may be asked. The first three send nothing of the data.
JOIN = const(0)  # select the samples. The reply is a public key, and a number that moves when they change.
MEMBERS = const(1)  # the arguments are the neighbours' keys
PROJECT = const(2)  # the argument is how many rows the draft has
ROWS = const(3)
SPREAD = const(4)  # the argument is how many columns count
GRAM = const(5)
UPDATE = const(6)  # the draft is a network, and then its inputs' variances
GRAM_FORMAT = const("<BBBBH")  # the arguments of `Sums.gram`
UPDATE_FORMAT = const("<BBBHHHH")  # column, steps, blend, rate, clip, resampled size, top k
_LEAST_BYTES = const(16)  # of a sparse vector
RELEASES = ("", "", "", "sums", "histogram", "gram", "update")


class Trainer:
    def __init__(self, node: "Node", masking: bool) -> None:
        self._node = node
        self._masks = Masks(node.storage) if masking else None
        self._sums = Sums(node)
        self._reply = bytearray(frames.OVERHEAD + 8 * node.task.lanes)
        self.sums = None  # a windowed node's scratch, which the link passes to the model

    async def answer(self, request: frames.Frame) -> "bytes | bytearray":
        """The reply to an ASK or an ADOPT."""
        node, model = self._node, self._node.model
        if request.task != node.task.id:
            return self._refuse(request, frames.OTHER_TASK)
        adopts = request.kind == frames.ADOPT
        if not adopts and request.step <= node.ledger.step:
            paid_for = node.ledger.reply_to(request.checksum)
            if paid_for != self._samples_mark():
                return paid_for if len(paid_for) > 1 else self._refuse(request, frames.OLD_ROUND)
        if adopts and request.model == model.live_version:
            return self._frame(frames.REPLY, request, b"")
        if request.model not in (0, model.draft_version):
            return self._frame(frames.BEHIND, request, pack("<IIII", *model.whereabouts()))
        try:
            if not adopts:
                return await self._release(request)
            if model.adopt(lambda: node.scorer.score(node.sample, DRAFT)):
                return self._frame(frames.REPLY, request, b"")
        except (ValueError, IndexError):
            pass
        finally:
            node.history.in_use = False
        return self._refuse(request, frames.MALFORMED)

    async def _release(self, request: frames.Frame) -> "bytes | bytearray":
        node, ledger, masks = self._node, self._node.ledger, self._masks
        if len(request.body) < frames.ASK_BYTES:
            raise ValueError("bad size")
        kind, selection, need, cost, seen, limit_bytes = unpack_from(frames.ASK_FORMAT, request.body)
        arguments, noisy = bytes(request.body[frames.ASK_BYTES :]), ledger.budget is not None
        unbounded = kind in (ROWS, SPREAD)  # no noise is made for these
        unmasked = masks and kind >= ROWS and not masks.agreed
        if RELEASES[kind] not in node.permitted or (noisy and unbounded) or unmasked:
            return self._refuse(request, frames.NOT_PERMITTED)
        if seen > ledger.step:
            node.history.seal()
            ledger.write_off(seen)
        if kind == JOIN:
            node.history.seal()
            self._sums.forget()
            ledger.select(selection, need, 1 << 29)
        node.history.in_use = True
        if selection != ledger.selection or not ledger.blocks(selected=1):
            return self._refuse(request, frames.NO_DATA)
        if not ledger.affords(cost):
            return self._refuse(request, frames.OVER_BUDGET)

        occasion, body = pack("<II", request.step, request.checksum), b""
        if kind == JOIN:
            key = masks.offer(node.board.entropy(), occasion) if masks else bytes(KEY_BYTES)
            # A member with nothing to add would leave the total one of fewer nodes.
            if not noisy and not self._sums.choose_folds():
                return self._refuse(request, frames.NO_DATA)
            body = key + pack("<I", ledger.open_block)
        elif kind == MEMBERS:
            if masks:
                await masks.agree(arguments)
        elif kind in (PROJECT, ROWS, UPDATE) and not request.model:
            raise ValueError("no draft")
        elif kind == PROJECT:
            await self._sums.project(arguments[0])
        else:
            noise = Noise(node.board.entropy(), occasion)
            if kind == UPDATE:
                count, body = await self._update(arguments, noise, cost, limit_bytes)
            else:
                count = await self._sum(kind, arguments, noise, cost)
            if masks:
                question = pack("<BII", kind, request.step, request.model) + sha256(arguments).digest()
                await masks.add(self._sums.lanes, count, question)
            if masks or not body:
                lanes = self._lanes_frame(request, count)
                ledger.charge(cost, request.step, request.checksum, lanes if noisy else self._samples_mark())
                return lanes
        reply = self._frame(frames.REPLY, request, body)
        ledger.charge(cost, request.step, request.checksum, reply)
        return reply

    def _samples_mark(self) -> bytes:
        """The ledger's stand-in for a large reply with no noise, which the same samples would give again."""
        return bytes([len(self._node.ledger.blocks(selected=1))])

    def _lanes_frame(self, request: frames.Frame, count: int) -> "Any":
        """In a buffer that is kept, as a heap in use has no free run so long."""
        frame, lanes = memoryview(self._reply)[: frames.OVERHEAD + 8 * count], memoryview(self._sums.lanes)
        at = frames.OVERHEAD - 4
        frame[:at] = self._frame(frames.REPLY, request, b"")[:at]
        for word in range(0, 2 * count, 32):
            part = bytes(lanes[word : min(word + 32, 2 * count)])
            frame[at : at + len(part)] = part
            at += len(part)
        frame[at:] = pack("<I", crc32(frame[:at]))
        return frame

    async def _sum(self, kind: int, arguments: bytes, noise: Noise, cost: int) -> int:
        sums, ledger = self._sums, self._node.ledger
        if kind == ROWS:
            return await sums.of_rows()
        if kind == SPREAD:
            return sums.spread(arguments[0])
        inputs, first, labels, fold, radius = _fields(GRAM_FORMAT, arguments)
        # A changed sample could move others between folds, so noise covers only all the folds together.
        if ledger.budget is not None and (not radius or fold != 255):
            raise ValueError("unbounded")
        count = await sums.gram(inputs, first, labels, fold, radius)
        if sigma := ledger.sigma(2 * CLIPPED**4, cost):
            sums.add_noise(count, noise, sigma)
        return count

    async def _update(self, arguments: bytes, noise: Noise, cost: int, limit_bytes: int) -> tuple[int, bytes]:
        """The top k of the change, after the count of samples: both in the lanes, and in few bytes."""
        from byre_node.sparse import compress, expand
        from byre_node.spectra.learning import Learner, sensitivity

        column, steps, blend, rate, clip, size, top_k = _fields(UPDATE_FORMAT, arguments)
        node, sums, noisy = self._node, self._sums, self._node.ledger.budget is not None
        with node.model.open(DRAFT) as file:
            network = Network(file)
            variances = zeros("I", network.inputs)
            file.readinto(variances)  # type: ignore[attr-defined]
        change, limit_bytes = network.weights[:], limit_bytes - frames.OVERHEAD - 4
        count = len(change)
        too_large = count >= node.task.lanes or rate > 16384 or clip > 32768
        if (
            too_large
            or limit_bytes < _LEAST_BYTES
            or not steps
            or (noisy and (blend or size or cost < steps))
        ):
            raise ValueError("bad update")
        learner = Learner(sums, network, column)
        if blend:
            await learner.blend(variances, blend)
        sigma = node.ledger.sigma(sensitivity(clip, count) ** 2, cost // steps)
        await learner.descend(steps, rate, clip, size, noise, sigma)
        for i in range(count):
            change[i] = min(max(32768 + network.weights[i] - change[i], 1), 65535)
        sparse, samples = bytes(compress(change, count, limit_bytes, top_k)), 0 if noisy else learner.samples
        expand(sparse, change, count)
        sums.put(0, samples)
        for i in range(count):
            sums.put(1 + i, change[i] - 32768)
        return 1 + count, pack("<I", samples) + sparse

    def _refuse(self, request: frames.Frame, reason: int) -> bytearray:
        return self._frame(frames.REFUSED, request, pack("<BI", reason, self._node.ledger.step))

    def _frame(self, kind: int, request: frames.Frame, body: bytes) -> bytearray:
        return frames.encode(kind, self._node.task.id, body, request.step, request.model)


def _fields(layout: str, arguments: bytes) -> tuple[int, ...]:
    if len(arguments) != calcsize(layout):
        raise ValueError("bad size")
    return unpack(layout, arguments)
