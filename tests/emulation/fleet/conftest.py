from support.mqtt import node

__all__ = ["node"]
