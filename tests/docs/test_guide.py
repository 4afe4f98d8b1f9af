"""The guide and the README's client, followed as a newcomer would."""

import os
import re
import subprocess
import sys

from support.deliveries import SECRET
from support.editions import EDITION, install, installer
from support.pages import ROOT, blocks, run

GUIDE = "docs/guide.md"


def python(db, folder, *arguments):
    settings = {"DATABASE_URL": db.dsn, "STRIPE_WEBHOOK_SECRET": SECRET}
    settings["PYTHONPATH"] = str(ROOT / "clients/python/src")
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env=os.environ | settings, text=True)


def owner_of(db):
    if EDITION == "native":
        install(db)
    role = installer(db)
    db.sql(f"GRANT CREATE ON DATABASE {db.name} TO {role}; GRANT CREATE ON SCHEMA public TO {role}")
    return db.another(role)


def test_the_guide(new_database, tmp_path):
    db = new_database()
    owner = owner_of(db)
    table, balance, app_role, on_call = blocks(GUIDE, "sql")
    for name, code in zip(("shop.py", "try_it.py"), blocks(GUIDE, "python"), strict=True):
        (tmp_path / name).write_text(code)
    run(owner, table)
    *outcomes, mail = python(owner, tmp_path, "try_it.py").splitlines()
    assert outcomes == ["evt_1 accepted", "evt_1 duplicate", "evt_2 accepted"]
    assert mail.startswith("mail to ann")
    run(owner, balance)

    app = f"{db.name}_app"
    run(db, app_role.replace("shop_app", app) + on_call.replace("on_call", f"{db.name}_reader"))
    [deploy] = re.findall(r"python -c '(.*roles.*)'", "".join(blocks(GUIDE, "sh")))
    python(owner, tmp_path, "-c", deploy.replace("shop_app", app))
    again = (tmp_path / "try_it.py").read_text().replace("ledger.sync()", "").replace("_1", "_3")
    python(db.another(app), tmp_path, "-c", again)
    assert db.one("SELECT balance FROM wallets") == 5000


def test_the_readmes_client(new_database, tmp_path):
    owner = owner_of(new_database())
    owner.sql("CREATE TABLE credits (customer text, amount bigint)")
    (tmp_path / "shop.py").write_text(blocks("README.md", "python")[0])
    python(owner, tmp_path, "-c", blocks(GUIDE, "python")[1])
    assert owner.sql("TABLE credits") == [("ann", 2500)]
