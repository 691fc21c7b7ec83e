# Renode's IronPython runs this once, and supplies `monitor`. It feeds the modem's bytes to the link's UART.
# A terminal would make an event of each byte, and so carries under 15 KB/s on a busy host.
# ruff: noqa: F821
# mypy: ignore-errors
from System import Array, Byte
from System.IO import FileAccess, FileMode, FileShare, FileStream
from System.Threading import Thread, ThreadStart


def feed():
    fifo = FileStream("link.in", FileMode.Open, FileAccess.ReadWrite, FileShare.ReadWrite)
    chunk = Array.CreateInstance(Byte, 4096)
    write = monitor.Machine["sysbus.link"].WriteChar
    while True:
        for index in range(fifo.Read(chunk, 0, chunk.Length)):
            write(chunk[index])


Thread(ThreadStart(feed)).Start()
