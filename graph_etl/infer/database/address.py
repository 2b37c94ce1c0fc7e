"""Decides how a model names a database without holding its password."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from graph_etl.errors import UsageError
from graph_etl.infer.names import looks_secret, words
from graph_etl.model.sources import Database
from graph_etl.safe_names import relative_path
from graph_etl.sources.sql.connection import FILE_BACKENDS


@dataclass(frozen=True)
class Address:
    """A database's address. `url` may hold a password and is only for `init`; `entry` goes into the model.

    `first_step` tells users which variable they have yet to set.
    """

    name: str
    url: str = field(repr=False)
    entry: dict[str, str]
    first_step: str = ""

    @property
    def databases(self) -> dict[str, Database]:
        """The database as a request names it, with its whole URL."""
        return {self.name: Database(url=self.url)}


def find_address(given: str, folder: Path, variable: str | None = None) -> Address:
    """The address for a URL, which came from `variable` if there is one. The model will be in `folder`."""
    url = _parsed(given, variable)
    is_file = url.get_backend_name() in FILE_BACKENDS
    spelled = "_".join(words(Path(url.database or "").stem if is_file else url.database or ""))
    name = spelled if re.fullmatch(r"[a-z][a-z0-9_]*", spelled) else "db"
    if is_file:
        path = Path(url.database or "").resolve()
        # A load would look for the variable's relative path beside the model.
        is_same = variable and (folder / (url.database or "")).resolve() == path
        written = url.set(database=relative_path(path, folder)).render_as_string()
        entry = {"url_env": str(variable)} if is_same else {"url": written}
        return Address(name, url.set(database=str(path)).render_as_string(), entry)
    if variable := variable or next(_variables_with(given), None):
        return Address(name, given, {"url_env": variable})
    if any(looks_secret(key) or key == "odbc_connect" for key in url.query):
        variable = f"{name.upper()}_URL"
        return Address(name, given, {"url_env": variable}, _step(variable, "URL"))
    without_password = sa.URL.create(url.drivername, url.username, None, url.host, url.port, url.database, url.query)
    entry = {"url": without_password.render_as_string()}
    if not url.password:
        return Address(name, given, entry)
    if variable := next(filter(looks_secret, _variables_with(url.password)), None):
        return Address(name, given, entry | {"password_env": variable})
    variable = f"{name.upper()}_PASSWORD"
    return Address(name, given, entry | {"password_env": variable}, _step(variable, "password"))


def _parsed(given: str, variable: str | None) -> sa.URL:
    try:
        url = sa.make_url(given)
        # What follows a bare @ in a password would be taken for the host, and be shown in errors.
        if url.get_backend_name() in FILE_BACKENDS or "@" not in f"{url.host}{url.database}":
            return url
    except sa.exc.ArgumentError, ValueError:
        pass
    raise UsageError(
        f"{variable or 'The URL'} must look like postgresql://user:password@host/database, "
        "with %40 for an @ and %2F for a / in the password."
    )


def _variables_with(value: str) -> Iterator[str]:
    """The environment variables that hold a value. The shell has expanded `$NAME`, so only the value shows the name."""
    return (name for name in sorted(os.environ) if os.environ[name] == value and name != "_")


def _step(variable: str, what: str) -> str:
    return f"set {variable} to the database's {what}, in the environment or in .env, then: "
