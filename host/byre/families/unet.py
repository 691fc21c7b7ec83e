"""A U-Net that names the crop at each pixel of a satellite scene, on a gateway."""

from byre.images.task import Task, compile_task

__all__ = ["Task", "compile_task"]
