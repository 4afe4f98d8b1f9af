"""Puts the SQL edition and the licence into each package that is built from a checkout."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MADE = "src/webhook_ledger"


class CarrySql(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        build_data["artifacts"] += [f"/{MADE}/webhook_ledger.sql", f"/{MADE}/LICENSE"]
        if (here / "PKG-INFO").exists():  # A source package has them already.
            return
        checkout = here.parents[1]
        script = subprocess.check_output(["bash", checkout / "scripts/assemble", "plain"])
        (here / MADE / "webhook_ledger.sql").write_bytes(script)
        shutil.copy(checkout / "LICENSE", here / MADE)
