"""Small real git repositories."""

import subprocess

from skills.repos.manifest import Manifest, Registry

SHOP = {
    "README.md": "# Shop\n\nPrices are stored as integer cents, never as floats.\n",
    "AGENTS.md": "Keep functions short.\n",
    "pyproject.toml": "[tool.pytest.ini_options]\n[tool.ruff]\n",
    "orders/cart.py": (
        "from stock.shelf import StockLedger\n\n\n"
        "class Cart:\n"
        "    def total_cents(self, lines):\n"
        "        return sum(line.cents for line in lines)\n\n"
        "    def apply_discount(self, percent):\n"
        '        """满减活动也走这里。"""\n'
        "        return percent\n"
    ),
    "orders/refund.py": "def refund_order(order):\n    StockLedger().release(order)\n",
    "stock/shelf.py": (
        "class StockLedger:\n"
        "    def release(self, order):\n"
        "        with self.lock_rows(sorted(order.skus)):\n"
        "            pass\n"
    ),
    "tests/test_cart.py": "def test_apply_discount():\n    assert True\n",
}


def git(folder, *arguments):
    who = ["-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "commit.gpgSign=false"]
    done = subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, files):
    """None deletes a file."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.unlink()
        else:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


def registered(tmp_path, files=SHOP, name="shop", **manifest):
    commit(tmp_path / name, files)
    return Registry(tmp_path / "home").add(name, Manifest(path=tmp_path / name, **manifest))
