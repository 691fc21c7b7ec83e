"""Mount the flash with littlefs's default sizes, as an ESP32 does. The host formats it."""

import gc
import sys

import _board
import vfs

vfs.mount(vfs.VfsLfs2(_board.flash), "/")
sys.path.append("/lib")
gc.collect()
