"""Networks too large for a board, which run on a gateway: they name images and map crops.

The coordinator's half (`task`, `shapes`, `wire`, `strategies`) needs only NumPy. The node's half (`node`,
`learner`, `backbone`, `own`) needs the `gateway` extra, and is imported only after `require_extra`.
"""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from byre.errors import ByreError

_EXTRA = {"torch": "PyTorch", "opacus": "Opacus", "rasterio": "rasterio"}


def missing_extra(pretrained: bool = False) -> str | None:
    """What to tell the user, if a part of the extra is absent."""
    wanted = _EXTRA | ({"transformers": "Transformers"} if pretrained else {})
    lacking = next((title for module, title in wanted.items() if not find_spec(module)), None)
    return lacking and f"images need {lacking}; install it with `pip install 'byre[gateway]'`."


def require_extra(pretrained: bool = False) -> None:
    if reason := missing_extra(pretrained):
        raise ByreError(reason)


async def run_gateway(*arguments: Any) -> None:
    """`byre.images.gateway.run`, which can be imported only once the extra is known to be there."""
    require_extra()
    await resolve_name("byre.images.gateway:run")(*arguments)
