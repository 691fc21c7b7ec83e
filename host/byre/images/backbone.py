"""The frozen, pretrained network that turns an image into features. Only a small head on them is trained."""

import hashlib
import inspect
import json
import threading
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.images import require_extra
from byre.images.shapes import COLOUR_BINS

_FILES = ["*.json", "*.safetensors"]  # no pickles and no code: loading a backbone runs nothing of its own
_LEAST_SIZE = 112  # smaller images are enlarged
_AT_ONCE = 16
_MOST_REMEMBERED = 200_000
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
# Backbones are taught to overlook colour, which tells much of a leaf. So a histogram of colours joins their
# features, with this weight to their one.
_COLOUR_WEIGHT = 0.6
_LOCK = threading.Lock()  # the gateways of a fleet share a process


def load(name: str, width: int) -> "Backbone":
    with _LOCK:
        return _load(name, width)


@cache
def _load(name: str, width: int) -> "Backbone":
    require_extra(pretrained=True)
    try:
        return Backbone(_folder(name), width)
    except Exception as error:  # the hub's client and each architecture raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        raise ByreError(
            f"The backbone {name!r} can't be loaded ({cause}). Set model.backbone to an image model on the "
            "Hugging Face Hub, or to a folder with its config.json and model.safetensors; or train with no "
            "backbone, with model.kind=cnn."
        ) from error


def _folder(name: str) -> Path:
    """The hub is asked only the first time."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if Path(name).is_absolute() or Path(name).is_dir():
        return Path(name)
    found = [try_to_load_from_cache(name, file) for file in ("config.json", "model.safetensors")]
    if all(isinstance(each, str) for each in found):
        return Path(str(found[0])).parent
    return Path(str(snapshot_download(name, allow_patterns=_FILES)))


class Backbone:
    def __init__(self, folder: Path, width: int) -> None:
        import transformers

        if not (weights := sorted(folder.glob("*.safetensors"))):
            raise ValueError(f"{folder} has no .safetensors file")
        checksum = 0
        for file in weights:
            checksum = zlib.crc32(file.read_bytes(), checksum)
        self.fingerprint = checksum or 1  # nodes with different weights can't share a head
        logging: Any = transformers.utils.logging
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        whole = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._model = getattr(whole, "vision_model", whole).float().eval().to(self._device)
        self._options = {
            name: True
            for name in inspect.signature(self._model.forward).parameters
            if "interpolate_pos" in name
        }
        described = folder / "preprocessor_config.json"
        levels = _IMAGENET | (json.loads(described.read_bytes()) if described.exists() else {})
        self._mean, self._spread = (torch.tensor(levels[key], device=self._device) * 255 for key in _IMAGENET)
        # Where the processor has 16-bit arithmetic it is over twice as fast, and the features hardly differ.
        abilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
        self._halved = self._device.type == "cpu" and bool(abilities.get("avx512_bf16"))
        self._remembered: dict[bytes, NDArray[np.float32]] = {}
        own = self._embed(np.zeros((1, _LEAST_SIZE, _LEAST_SIZE, 3), np.uint8)).shape[1]
        # Every backbone's output is projected to `width` features, so the coordinator need not load one. The
        # projection keeps the angles between images.
        mix = np.random.RandomState(0).normal(size=(own, width)) if own > width else np.eye(own, width)
        self._mix = mix.astype(np.float32)

    def features(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A unit vector for each image. Each is worked out once in a process."""
        keys = [hashlib.blake2b(image.tobytes(), digest_size=16).digest() for image in pixels]
        with _LOCK:
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.clear()
            new = list({key: at for at, key in enumerate(keys) if key not in self._remembered}.values())
            for start in range(0, len(new), _AT_ONCE):
                some = new[start : start + _AT_ONCE]
                images = pixels[some].repeat(3 // pixels.shape[-1], axis=-1)
                both = [_unit(self._embed(images) @ self._mix), _COLOUR_WEIGHT * _colours(images)]
                self._remembered |= zip([keys[at] for at in some], _unit(np.hstack(both)), strict=True)
            return np.array([self._remembered[key] for key in keys], np.float32)

    def _embed(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        values = ((torch.from_numpy(images).to(self._device) - self._mean) / self._spread).movedim(-1, 1)
        if images.shape[1] < _LEAST_SIZE:
            values = torch.nn.functional.interpolate(values, _LEAST_SIZE, mode="bilinear")
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=self._halved):
            hidden = self._model(pixel_values=values, **self._options).last_hidden_state.float()
        # A transformer sums the image up in its first token, and a convolutional network in its mean.
        return np.nan_to_num((hidden[:, 0] if hidden.dim() == 3 else hidden.mean((2, 3))).cpu().numpy())


def _colours(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The roots of a histogram of brightness, red against green, and yellow against blue."""
    red, green, blue = np.moveaxis(images[:, ::2, ::2].astype(np.int16), -1, 0)
    levels = (red + green + blue) // 192, (red - green + 40) // 20, (red + green - 2 * blue + 80) // 80
    bins = sum(level.clip(0, 3) * step for level, step in zip(levels, (16, 4, 1), strict=True))
    counts = [np.bincount(each.ravel(), minlength=COLOUR_BINS) for each in np.asarray(bins)]
    return np.sqrt(np.array(counts, np.float32) / red[0].size)


def _unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)).astype(np.float32)
