"""Real SQL engines, each of which runs a query on a frame that it calls `t`."""

import getpass
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

_ZONED = pl.selectors.datetime(time_zone="*")


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def duckdb():
    import duckdb

    def run(sql, frame):
        connection.register("t", frame.to_arrow())
        return pl.DataFrame(connection.sql(sql).to_arrow_table())

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'America/Denver'")
        yield run


def _frame_of(cursor):
    names, rows = [column[0] for column in cursor.description], cursor.fetchall()
    return pl.DataFrame(dict(zip(names, zip(*rows, strict=True), strict=True)), strict=False)


def _for_sqlite(cell):
    if isinstance(cell, list):
        return json.dumps(cell)
    return str(cell) if hasattr(cell, "isoformat") else cell


@contextmanager
def sqlite():
    def run(sql, frame):
        # Its offsets have no seconds, as old local times did.
        frame = frame.with_columns(_ZONED.dt.convert_time_zone("Etc/GMT-2"))
        rows = [list(map(_for_sqlite, row)) for row in frame.rows()]
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute(f"CREATE TABLE t ({', '.join(map(_quoted, frame.columns))})")
            connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
            return _frame_of(connection.execute(sql))

    yield run


def _postgres_type(dtype):
    if dtype == pl.List:
        return _postgres_type(dtype.inner) + "[]"
    if dtype == pl.Datetime:
        return "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
    types = {pl.Float64: "FLOAT8", pl.Float32: "FLOAT4", pl.Boolean: "BOOLEAN", pl.Date: "DATE"}
    types |= {pl.Time: "TIME", pl.Duration: "INTERVAL"}
    return "INTEGER" if dtype.is_integer() else types.get(dtype.base_type(), "TEXT")


@contextmanager
def postgres():
    """A server of its own, on the loopback address. Its programs must be on the PATH."""
    import psycopg

    def run(sql, frame):
        columns = ", ".join(f"{_quoted(n)} {_postgres_type(t)}" for n, t in frame.schema.items())
        cursor.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})")
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)
        return _frame_of(cursor.execute(sql, binary=True))

    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or getpass.getuser())
        data = Path(folder, "data")

        def call(*command):
            subprocess.run([*command, "-D", data], check=True, user=user, cwd=folder)

        call("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F -c TimeZone=America/Denver"
        call("pg_ctl", "start", "-w", "-l", Path(folder, "log"), "-o", options)
        try:
            address = {"host": "127.0.0.1", "port": port, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                cursor = connection.cursor()
                yield run
        finally:
            call("pg_ctl", "stop", "-w", "-m", "immediate")


@contextmanager
def spark():
    from pyspark.sql import SparkSession

    def run(sql, frame):
        # Spark has no unsigned integers, and no nanoseconds.
        plain = {pl.UInt8: pl.Int16, pl.Enum: pl.String, pl.Datetime("ns"): pl.Datetime("us")}
        frame.cast(plain).write_parquet(path := tempfile.mkdtemp(dir=folder) + "/t.parquet")
        session.read.parquet(path).createOrReplaceTempView("t")
        return pl.DataFrame(session.sql(sql).toArrow())

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.sql.warehouse.dir": folder,
            "spark.sql.session.timeZone": "America/Denver",
        }
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        try:
            yield run
        finally:
            session.stop()
