# Renode's IronPython runs this at each access to the controller, and supplies `request` and `self`.
# It cuts the power, and copies changed flash to the host's file.
# ruff: noqa: F821
# mypy: ignore-errors
POWER_OFF, SAVE_OFFSET, SAVE_LENGTH = 0, 4, 8

if request.IsInit:
    import clr

    clr.AddReference("System.Diagnostics.Process")
    from System.Diagnostics import Process
    from System.IO import FileAccess, FileMode, FileShare, FileStream
    from System.Threading import Thread

    image = FileStream("flash.img", FileMode.Open, FileAccess.Write, FileShare.ReadWrite)
elif request.Offset == SAVE_OFFSET:
    offset = int(request.Value)
elif request.Offset == SAVE_LENGTH:
    changed = self.GetMachine().SystemBus.ReadBytes(0x40000000 + offset, int(request.Value))
    image.Position = offset
    image.Write(changed, 0, changed.Length)
    image.Flush()
elif request.Offset == POWER_OFF:
    Thread.Sleep(100)  # a terminal loses what the host has not yet read
    Process.GetCurrentProcess().Kill()
