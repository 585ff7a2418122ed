"""Bytes by key in one SQLite file of limited size. Whatever goes wrong with it only costs the time that it saved.

It keeps SQLite's ordinary rollback journal. The quicker WAL mode needs memory that all users of the file share, which
machines that share a home folder do not have. Where a file system's locks fail as well, each entry's checksum keeps a
wrong value from being used, and the damaged file is made anew.
"""

import logging
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path

_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used INTEGER, checksum INTEGER, value BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""
# What an entry takes beside its value: its other columns, and its places in the two indexes.
_BYTES_BESIDE_A_VALUE = 120
_SECONDS_TO_WAIT_FOR_OTHERS = 30
# Writing waits for the disk. Entries are gathered for this many times as long as the last write took.
_PAUSE_PER_WRITE = 20
_LONGEST_PAUSE_SECONDS = 2.0
_MOST_REBUILDS = 2
# These say nothing about the file's content, so a new file would not help.
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_IOERR,
)

_log = logging.getLogger(__name__)


class Store:
    """Threads, processes and machines may share it. Past ``limit`` bytes, it drops what was used longest ago."""

    def __init__(self, path: Path, *, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._opened_inode: int | None = None
        self._rebuilds_left = _MOST_REBUILDS
        self._given_up = False
        self._is_read_only = False
        # What the next write has to say: when each entry was last used, and the new values.
        self._uses: dict[bytes, int] = {}
        self._new_values: dict[bytes, bytes] = {}
        self._next_write = 0.0

    def get(self, key: bytes) -> bytes | None:
        """Return the value under a key, or None if there is no intact one."""
        with self._lock:
            value = self._new_values.get(key) or self._attempt(lambda connection: _read(connection, key))
            if value is not None:
                self._note_use(key)
            return value

    def put(self, key: bytes, value: bytes) -> None:
        """Keep a value. It reaches the disk within moments while the store is in use, and else at :meth:`close`."""
        with self._lock:
            self._new_values[key] = value
            self._note_use(key)

    def close(self) -> None:
        """Write what is pending, and let go of the file until the next use."""
        with self._lock:
            if self._uses:
                self._write()
            self._disconnect()

    def _note_use(self, key: bytes) -> None:
        self._uses[key] = time.time_ns()
        if time.monotonic() >= self._next_write:
            self._write()

    def _write(self) -> None:
        start = time.monotonic()
        self._attempt(self._commit)
        self._uses.clear()
        self._new_values.clear()
        end = time.monotonic()
        self._next_write = end + min(_PAUSE_PER_WRITE * (end - start), _LONGEST_PAUSE_SECONDS)

    def _commit(self, connection: sqlite3.Connection) -> None:
        if self._is_read_only:
            return
        new = [(key, self._uses[key], _checksum(key, value), value) for key, value in self._new_values.items()]
        used = [(moment, key) for key, moment in self._uses.items() if key not in self._new_values]
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", new)
            connection.executemany("UPDATE entries SET used = ? WHERE key = ?", used)
            _shrink(connection, self._limit)

    def _attempt[T](self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run ``work`` on the database.

        A damaged file is rebuilt, a read-only one is opened for reading, and any other failure disables the store.
        """
        while not self._given_up:
            try:
                return work(self._connection or self._connect())
            except (sqlite3.Error, UnicodeDecodeError, OSError) as error:  # SQLite's messages can quote the damage.
                self._disconnect()
                if self._is_damage(error) and self._delete_file():
                    continue
                if _get_primary_code(error) == sqlite3.SQLITE_READONLY and not self._is_read_only:
                    _log.warning("The cache in %s is read-only, so new results are not stored", self._path)
                    self._is_read_only = True
                else:
                    _log.warning("Going on without the cache in %s: %s", self._path, error)
                    self._given_up = True
        return None

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(
            self._path, timeout=_SECONDS_TO_WAIT_FOR_OTHERS, isolation_level=None, check_same_thread=False
        )
        self._opened_inode = self._path.stat().st_ino
        if not self._is_read_only:
            self._connection.executescript(_SCHEMA)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _is_damage(self, error: Exception) -> bool:
        if isinstance(error, OSError):
            return False
        is_protected = self._path.exists() and not os.access(self._path, os.W_OK)
        return _get_primary_code(error) not in _NOT_DAMAGE and not is_protected

    def _delete_file(self) -> bool:
        """Make way for a new file, and say whether that could be done."""
        if not self._rebuilds_left:
            return False
        self._rebuilds_left -= 1
        try:
            # Another process may have made it anew already.
            if self._path.exists() and self._path.stat().st_ino == self._opened_inode:
                self._path.unlink(missing_ok=True)
        except OSError:
            return False
        return True


def _get_primary_code(error: Exception) -> int:
    """Return SQLite's primary result code, the low byte of the extended one, or 0 for another type of error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _read(connection: sqlite3.Connection, key: bytes) -> bytes | None:
    rows = connection.execute("SELECT checksum, CAST(value AS BLOB) FROM entries WHERE key = ?", [key]).fetchall()
    for checksum, value in rows:
        if value is not None and checksum == _checksum(key, value):
            return bytes(value)
    return None


def _shrink(connection: sqlite3.Connection, limit: int) -> None:
    """Drop the entries that were used longest ago, until the file is within the limit."""
    while (excess := _bytes_in_use(connection) - limit) > 0:
        oldest = []
        by_use = connection.execute("SELECT rowid, length(value) FROM entries ORDER BY used")
        for row, length in by_use:
            oldest.append([row])
            excess -= (length or 0) + _BYTES_BESIDE_A_VALUE
            if excess <= 0:
                break
        by_use.close()
        dropped = connection.executemany("DELETE FROM entries WHERE rowid = ?", oldest).rowcount
        if dropped <= 0:
            return


def _bytes_in_use(connection: sqlite3.Connection) -> int:
    query = "SELECT (page_count - freelist_count) * page_size"
    tables = "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(connection.execute(f"{query} {tables}").fetchall()[0][0])
