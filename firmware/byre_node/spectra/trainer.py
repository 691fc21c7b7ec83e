"""The spectra family's side of a fit: sum, add noise and mask. The gate does the rest."""

from binascii import crc32
from hashlib import sha256
from struct import calcsize, pack, unpack

from byre_node import frames
from byre_node.compat import const, zeros
from byre_node.privacy.gate import Gate, Refusal
from byre_node.privacy.noise import Noise
from byre_node.spectra.masking import KEY_BYTES, Masks
from byre_node.spectra.model import DRAFT
from byre_node.spectra.network import Network
from byre_node.spectra.sums import CLIPPED, MAX_COLUMNS, Sums
from byre_node.spectra.task import NONE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.spectra.node import Node

# What may be asked. The first three send nothing of the data.
JOIN = const(0)  # the reply is a public key, a number that moves with the samples, and each fold's new ones
MEMBERS = const(1)  # the arguments are the neighbours' keys
PROJECT = const(2)  # the argument is how many rows the draft has
ROWS = const(3)
SPREAD = const(4)  # the argument is how many columns count
GRAM = const(5)
UPDATE = const(6)  # the draft is a network, and then its inputs' variances
GRAM_FORMAT = const("<BBBBH")  # the arguments of `Sums.gram`
UPDATE_FORMAT = const("<BBBHHHH")  # column, steps, blend, rate, clip, resampled size, top k
_LEAST_BYTES = const(16)  # of a sparse vector
_RELEASES = ("sums", "histogram", "gram", "update")  # the permission that each needs, from ROWS on


class Trainer(Gate):
    def __init__(self, node: "Node") -> None:
        super().__init__(node)
        self._masks = Masks(node.storage) if node.masking else None
        self._sums = Sums(node, node.masking)
        self._reply = node.reply

    def holds_model(self, request: frames.Frame) -> bool:
        model = self.node.model
        adopted = request.kind == frames.ADOPT and request.model == model.live_version
        self._has_draft = request.model != 0
        return adopted or request.model in (0, model.draft_version)

    def whereabouts(self) -> bytes:
        return pack("<IIII", *self.node.model.whereabouts())

    def adopt(self, request: frames.Frame) -> None:
        node = self.node
        if request.model != node.model.live_version:
            # Try the model on a blank spectrum. A failure on a real one could reveal something about it.
            blank = node.task.blank_sample()
            if not node.model.adopt(lambda: node.scorer.score(blank, DRAFT)):
                raise ValueError("not a model")

    def forget_selection(self) -> None:
        self._sums.forget()
        if self._masks:
            self._masks.forget()

    def keeps(self, reply: "bytes | bytearray") -> bool:
        """Exact sums are large, and are worked out again in place of being kept."""
        return self.ledger.budget is not None or not isinstance(reply, memoryview)

    def prepare(self, kind: int, arguments: bytes, cost: int, limit_bytes: int) -> int:
        noisy = self.ledger.budget is not None
        self._kind, self._arguments, self._cost = kind, arguments, cost
        self._limit_bytes = limit_bytes - frames.OVERHEAD - 4
        if kind >= ROWS:
            self.permit(_RELEASES[kind - ROWS])
            unbounded = kind in (ROWS, SPREAD)  # no noise is made for these
            if (noisy and unbounded) or (self._masks and not self._masks.agreed):
                raise Refusal(frames.NOT_PERMITTED)
        if kind in (PROJECT, ROWS, UPDATE) and not self._has_draft:
            raise ValueError("no draft")
        if kind == MEMBERS and self._masks:
            self._masks.check(arguments)
        elif kind == PROJECT and not 0 < arguments[0] <= MAX_COLUMNS:
            raise ValueError("bad size")
        elif kind == SPREAD:
            self._sums.check(arguments[0], arguments[0], 0)
        elif kind == GRAM:
            inputs, first, labels, fold, radius = _fields(GRAM_FORMAT, arguments)
            self._sums.check(inputs, first, labels)
            # A changed sample could move others between folds, so noise covers only all the folds together.
            if noisy and (not radius or fold != NONE):
                raise ValueError("unbounded")
            self._sigma = self.sigma(2 * CLIPPED**4, cost)
        elif kind == UPDATE:
            self._prepare_update(noisy)
        return int(kind >= PROJECT)

    async def compute(self, request: frames.Frame, occasion: bytes) -> "bytes | bytearray":
        node, kind, arguments, sums, masks = self.node, self._kind, self._arguments, self._sums, self._masks
        body = b""
        if kind == JOIN:
            # Under noise, even which labels a sample has is private.
            new = sums.choose_folds() if self.ledger.budget is None else bytes(node.task.folds)
            if not new:  # a member with nothing to add would leave the total one of fewer nodes
                return self.refuse(request, frames.NO_DATA)
            key = masks.offer(node.board.entropy(), occasion) if masks else bytes(KEY_BYTES)
            body = key + pack("<I", self.ledger.open_block) + new
        elif kind == MEMBERS:
            if masks:
                await masks.agree(arguments)
        elif kind == PROJECT:
            await sums.project(arguments[0], self._draft_digest())
        else:
            noise = Noise(node.board.entropy(), occasion)
            if kind == UPDATE:
                count, body = await self._update(noise)
            elif kind == GRAM:
                count = await sums.gram(*_fields(GRAM_FORMAT, arguments))
                if self._sigma:
                    sums.add_noise(count, noise, self._sigma)
            else:
                count = await sums.of_rows() if kind == ROWS else sums.spread(arguments[0])
            if masks:
                await masks.add(sums.lanes, count, self._question(request))
            if masks or not body:
                return self._lanes_frame(request, count)  # type: ignore[no-any-return]
        return self.frame(frames.REPLY, request, body)

    def _question(self, request: frames.Frame) -> bytes:
        """All that the sums depend on but the samples. Masks cancel only if every member has the same."""
        kind = self._kind
        digest = sha256(pack("<BIIi", kind, request.step, self._cost, self._limit_bytes))
        if kind in (ROWS, UPDATE):
            digest.update(self._draft_digest())
        if kind != ROWS:
            digest.update(self._sums.projection())
        digest.update(self._arguments)
        return digest.digest()

    def _draft_digest(self) -> bytes:
        """A draft's version is only a checksum, which two drafts can be made to share."""
        digest = sha256()
        with self.node.model.open(DRAFT) as file:
            while part := file.read(512):
                digest.update(part)
        return digest.digest()

    def _lanes_frame(self, request: frames.Frame, count: int) -> "Any":
        """In a buffer that is kept, as a heap in use has no free run so long."""
        frame, lanes = memoryview(self._reply)[: frames.OVERHEAD + 8 * count], memoryview(self._sums.lanes)
        at = frames.OVERHEAD - 4
        frame[:at] = self.frame(frames.REPLY, request, b"")[:at]
        for word in range(0, 2 * count, 32):
            part = bytes(lanes[word : min(word + 32, 2 * count)])
            frame[at : at + len(part)] = part
            at += len(part)
        frame[at:] = pack("<I", crc32(frame[:at]))
        return frame

    def _prepare_update(self, noisy: bool) -> None:
        from byre_node.spectra.learning import sensitivity

        column, steps, blend, rate, clip, size, _ = _fields(UPDATE_FORMAT, self._arguments)
        with self.node.model.open(DRAFT) as file:
            network = Network(file)
        count = len(network.weights)
        self._sums.check(network.inputs, column, 1)
        too_large = count >= self.node.task.lanes or rate > 16384 or clip > 32768
        if too_large or self._limit_bytes < _LEAST_BYTES or not steps or (noisy and (blend or size)):
            raise ValueError("bad update")
        self._sigma = self.sigma(sensitivity(clip, count) ** 2, self._cost // steps)

    async def _update(self, noise: Noise) -> tuple[int, bytes]:
        """The top k of the change, after the count of samples: both in the lanes, and in few bytes."""
        from byre_node.sparse import compress, expand
        from byre_node.spectra.learning import Learner

        column, steps, blend, rate, clip, size, top_k = _fields(UPDATE_FORMAT, self._arguments)
        sums, noisy = self._sums, self.ledger.budget is not None
        with self.node.model.open(DRAFT) as file:
            network = Network(file)
            variances = zeros("I", network.inputs)
            file.readinto(variances)
        change, limit_bytes = network.weights[:], self._limit_bytes
        count = len(change)
        learner = Learner(sums, network, column)
        if blend:
            await learner.blend(variances, blend)
        await learner.descend(steps, rate, clip, size, noise, self._sigma)
        for i in range(count):
            change[i] = min(max(32768 + network.weights[i] - change[i], 1), 65535)
        sparse, samples = bytes(compress(change, count, limit_bytes, top_k)), 0 if noisy else learner.samples
        expand(sparse, change, count)
        sums.put(0, samples)
        for i in range(count):
            sums.put(1 + i, change[i] - 32768)
        return 1 + count, pack("<I", samples) + sparse


def _fields(layout: str, arguments: bytes) -> tuple[int, ...]:
    if len(arguments) != calcsize(layout):
        raise ValueError("bad size")
    return unpack(layout, arguments)
