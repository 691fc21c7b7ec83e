# What is frozen into the image. MicroPython's build runs this file and supplies its functions.
# ruff: noqa: F821
# mypy: ignore-errors
include("$(MPY_DIR)/extmod/asyncio")
freeze("modules", ("_boot.py", "_modem.py"), opt=3)
