"""What has been spent, in SQLite. Several processes may write to it at once."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from brain.model import Caller, Usage
from brain.sqlite import Database, Migrations
from brain.storage import open_database

Column = Literal["day", "chat", "job", "person", "purpose", "model"]

migrations = Migrations("usage")


@migrations()
def create(db: Database) -> None:
    db.executescript("""
        create table usage (
            day text, chat text, job text, person text, purpose text, model text,
            calls integer, prompt integer, cached integer, output integer,
            usd real, unpriced integer,
            primary key (day, chat, job, person, purpose, model)
        ) without rowid;
        create table accounts (  -- spent since the day began, or since the cap was raised
            day text, kind text, name text, usd real, unpriced integer, raises integer,
            primary key (day, kind, name)
        ) without rowid;
    """)


class Account(NamedTuple):
    kind: Literal["daily", "job", "member"]
    name: str = ""


class Balance(NamedTuple):
    usd: float = 0
    unpriced: int = 0  # tokens
    raises: int = 0


@dataclass(frozen=True)
class Total:
    name: str
    calls: int
    prompt_tokens: int
    cached_tokens: int  # of the prompt's
    output_tokens: int
    usd: float | None  # None where no call had a price
    unpriced_tokens: int

    @property
    def cache_share(self) -> float:
        return self.cached_tokens / (self.prompt_tokens or 1)


def accounts_of(caller: Caller) -> list[Account]:
    """The narrowest first."""
    member = [Account("member", caller.person)] if caller.person != "owner" else []
    job = [Account("job", caller.job)] if caller.job else []
    return [*member, *job, Account("daily")]


class Ledger:
    def __init__(self, home: Path) -> None:
        self._path = home / "usage.db"

    def record(self, day: date, caller: Caller, usage: Usage) -> None:
        unpriced = usage.prompt - usage.cache_read + usage.output if usage.usd is None else 0
        who = str(day), caller.chat, caller.job, caller.person, caller.purpose, usage.model
        with self._db.conn as connection:
            connection.execute(
                """insert into usage values (?,?,?,?,?,?,1,?,?,?,?,?) on conflict do update set
                   calls = calls + 1, prompt = prompt + excluded.prompt,
                   cached = cached + excluded.cached, output = output + excluded.output,
                   usd = coalesce(usd + excluded.usd, usd, excluded.usd),
                   unpriced = unpriced + excluded.unpriced""",
                [*who, usage.prompt, usage.cache_read, usage.output, usage.usd, unpriced],
            )
            connection.executemany(
                """insert into accounts values (?,?,?,?,?,0) on conflict do update set
                   usd = usd + excluded.usd, unpriced = unpriced + excluded.unpriced""",
                [(str(day), *account, usage.usd or 0, unpriced) for account in accounts_of(caller)],
            )

    def balance(self, day: date, account: Account) -> Balance:
        query = "select usd, unpriced, raises from accounts where (day, kind, name) = (?,?,?)"
        return Balance(*self._db.conn.execute(query, [str(day), *account]).fetchone() or ())

    def renew(self, day: str, kind: str, name: str, raises: str) -> None:
        """Allow the cap's amount again. Naming the raises so far makes a repeat do nothing."""
        self._db.execute(
            """update accounts set usd = 0, unpriced = 0, raises = raises + 1
               where (day, kind, name, raises) = (?,?,?,?)""",
            [day, kind, name, int(raises)],
        )

    def totals(self, by: Column, since: date, **only: str) -> list[Total]:
        """Days come latest first, and the rest dearest first."""
        rows = self._db.execute(
            f"""select {by}, sum(calls), sum(prompt), sum(cached), sum(output), sum(usd),
                sum(unpriced) from usage
                where day >= ? and {by} != '' {"".join(f" and {column} = ?" for column in only)}
                group by 1 order by {"1 desc" if by == "day" else "6 desc, 7 desc"}""",
            [str(since), *only.values()],
        )
        return [Total(*row) for row in rows]

    @cached_property
    def _db(self) -> Database:
        return open_database(self._path, migrations, durable=False)
