"""Runs on MicroPython: models of the parts, stand-ins for the ESP32's modules, and the rig."""
