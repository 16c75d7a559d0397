"""Copy the first N source files of Python's standard library to out/0.txt, out/1.txt, ..."""

import shutil
import sys
import sysconfig
from pathlib import Path

wanted = int(sys.argv[1])
library = Path(sysconfig.get_path("stdlib"))
sources = sorted([*library.glob("*.py"), *library.glob("*/*.py")])[:wanted]
if len(sources) < wanted:
    sys.exit(f"{library} has only {len(sources)} source files")

out = Path("out")
out.mkdir(exist_ok=True)
for index, source in enumerate(sources):
    shutil.copyfile(source, out / f"{index}.txt")
print(f"picked {wanted} files from {library}")
