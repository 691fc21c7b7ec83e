from support.mqtt import locked_broker, mock_broker, tls_broker

__all__ = ["locked_broker", "mock_broker", "tls_broker"]
