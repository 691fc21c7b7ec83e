"""A convolutional network that names the class of an image, on a gateway."""

from byre.images.task import Task, compile_task

__all__ = ["Task", "compile_task"]
