"""Emulated boards, one file each."""
