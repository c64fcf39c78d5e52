"""Leaves the log and the dump that Ascend's runtime would: failing.py [SCRIPT ARGUMENTS...]

The variables LOG and DUMP have their contents. With a script, it runs that too, in the same process.
"""

import os
import runpy
import sys
import time
from pathlib import Path


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)


variables = os.environ
work = Path(variables.get("ASCEND_WORK_PATH", Path.home() / "ascend"))
logs = Path(variables.get("ASCEND_PROCESS_LOG_PATH", work / "log"))
pid = int(variables.get("LOGGED_PID", os.getpid()))
text = variables["LOG"].replace("PID", str(pid)).replace("TIME.", time.strftime("%Y-%m-%d-%H:%M:%S."))
put(logs / f"debug/plog/plog-{pid}_1.log", text.encode())
print(variables.get("ASCEND_DUMP_SCENE"))
if "ASCEND_DUMP_SCENE" in variables:
    folder = Path(variables.get("ASCEND_DUMP_PATH", variables.get("ASCEND_WORK_PATH", ".")))
    name = time.strftime("exception_info.2.7.%Y%m%d%H%M%S000")
    put(folder / "extra-info/data-dump/0" / name, bytes.fromhex(variables["DUMP"]))
if sys.argv[1:]:
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
