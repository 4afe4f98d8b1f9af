"""Importing this makes the checkout's Python client importable, here and in child processes."""

import os
import sys

from support.editions import sql_file
from support.pages import ROOT

SOURCE = ROOT / "clients/python/src"

# A build would make this file. Other test processes may be reading it.
_draft = SOURCE / f"webhook_ledger/webhook_ledger.sql.{os.getpid()}"
_draft.write_text(sql_file())
_draft.replace(_draft.with_suffix(""))

sys.path.insert(0, str(SOURCE))
os.environ["PYTHONPATH"] = os.pathsep.join([str(SOURCE), *filter(None, [os.getenv("PYTHONPATH")])])
