"""XLA:CPU's number of devices is fixed when JAX starts, so these tests have their own process."""

import os
import subprocess
import sys
from pathlib import Path


def test_several_devices_act_as_those_of_xla():
    cases = Path(__file__).with_name("several_devices.py")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", cases],
        env={
            **os.environ,
            "JAX_NUM_CPU_DEVICES": "8",
            "STOKER_FLAGS": "--auto_select_units=1,1,1,1,1,1,1,1 --compiler.verify_plan",
        },
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
