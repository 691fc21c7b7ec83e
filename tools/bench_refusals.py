"""How soon `byre fleet` refuses a table that is past a limit, in processor seconds, start-up included."""

import gzip
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from byre.tables.header import MAX_COLUMNS
from byre.tables.reader import MAX_BYTES, MAX_ROWS

HEADER = b"farm,time,body_temp_c,activity_g,milk_ph,nh3_ppm,at_risk\n"


def _spent() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (folder / "bytes.csv").open("wb") as file:
            file.truncate(MAX_BYTES + 1)
        (folder / "bytes.csv.gz").write_bytes(gzip.compress(bytes(1 << 24), 1) * ((MAX_BYTES >> 24) + 1))
        (folder / "rows.csv").write_bytes(HEADER + b"a,1,2,3,4,5,0\n" * (MAX_ROWS + 1))
        (folder / "columns.csv").write_text(",".join(map(str, range(MAX_COLUMNS + 1))))
        for path in sorted(folder.iterdir()):
            command = [
                sys.executable,
                "-m",
                "byre_cli",
                "fleet",
                "farms20",
                "--data",
                path,
                "--out",
                folder / "run",
            ]
            before = _spent()
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            print(f"{_spent() - before:.1f} s  {done.stderr.strip().replace(scratch, '')}")


if __name__ == "__main__":
    main()
